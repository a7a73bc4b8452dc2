#include "elf/type.h"

#include "base/buffer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_NAME = 200,
    MAX_STEPS = 1 << 18 /* nested arrays of empty structs have no member to count */
};

static int printable_length(const char *name) {
    return (int)hp_min(strcspn(name, "\t\n"), MAX_NAME);
}

const char *hp_type_to_text(hp_arena *arena, const hp_type *type) {
    HP_SCRATCH(scratch);
    hp_buffer text = {.arena = arena};
    HP_EACH (part, type) {
        const char *line = hp_format(
            &scratch, "%u %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %zu\t%.*s\t%.*s\n",
            part->kind, part->offset, part->size, part->first_bit, part->bit_count, part->end,
            printable_length(part->name), part->name, printable_length(part->type_name),
            part->type_name);
        hp_put(&text, line, strlen(line));
    }
    hp_put(&text, NULL, 1);
    return arena->exhausted || scratch.exhausted ? "" : (const char *)text.bytes;
}

static bool parse_part(char *line, hp_type_part *part) {
    uint64_t numbers[6];
    for (size_t i = 0; i < HP_COUNT(numbers); i++)
        numbers[i] = strtoull(line, &line, 10);
    if (*line++ != '\t' || numbers[0] >= HP_TYPE_KINDS)
        return false;
    const char *name = strsep(&line, "\t");
    *part = (hp_type_part){(hp_type_kind)numbers[0],
                           numbers[1],
                           numbers[2],
                           numbers[3],
                           numbers[4],
                           name,
                           line,
                           numbers[5]};
    return line && (part->kind != HP_TYPE_FLOAT || part->size == sizeof(float) ||
                    part->size == sizeof(double) || part->size == sizeof(long double));
}

hp_error *hp_type_from_text(hp_arena *arena, const char *text, hp_type *type) {
    char *rest = NULL;
    bool is_sound = true;
    HP_NEW(arena, rest, strlen(text) + 1);
    memcpy(rest, text, strlen(text) + 1);
    *type = (hp_type){0};
    while (is_sound && rest && *rest) {
        hp_type_part part;
        is_sound = parse_part(strsep(&rest, "\n"), &part) && part.end > type->count;
        if (is_sound)
            HP_PUSH(arena, type, part);
    }
    HP_EACH (part, type)
        is_sound = is_sound && part->end <= type->count;
    type->count = is_sound ? type->count : 0;
    return NULL;
}

typedef struct {
    hp_arena *arena;
    const hp_type *type;
    const uint64_t *wanted;
    hp_members *members;
    size_t steps;
} walk;

static hp_error *visit(walk *self, hp_member at, unsigned depth);

// NOLINTNEXTLINE(misc-no-recursion): bounded by HP_MAX_TYPE_DEPTH
static hp_error *visit_elements(walk *self, hp_member array, unsigned depth) {
    const hp_type_part *element = array.part + 1;
    uint64_t first = self->wanted ? (*self->wanted - array.offset) / element->size : 0;
    uint64_t end = self->wanted ? first + 1 : array.part->size / element->size;
    self->members->is_cut |= end - first > HP_MAX_ELEMENTS;
    for (uint64_t i = first; i < end && i - first < HP_MAX_ELEMENTS && self->steps < MAX_STEPS; i++)
        HP_TRY(visit(self,
                     (hp_member){element, array.offset + i * element->size,
                                 hp_format(self->arena, "%s[%" PRIu64 "]", array.path, i)},
                     depth + 1));
    return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by HP_MAX_TYPE_DEPTH
static hp_error *visit(walk *self, hp_member at, unsigned depth) {
    const hp_type_part *parts = self->type->items;
    const hp_type_part *part = at.part;
    size_t child = (size_t)(part - parts) + 1;
    if (self->wanted && !hp_contains(hp_span(at.offset, part->size), *self->wanted))
        return NULL;
    if (self->members->count == HP_MAX_MEMBERS || depth > HP_MAX_TYPE_DEPTH ||
        ++self->steps >= MAX_STEPS) {
        self->members->is_cut = true;
        self->steps = MAX_STEPS;
        return NULL;
    }
    bool is_array = part->kind == HP_TYPE_ARRAY || (part->kind == HP_TYPE_TEXT && self->wanted);
    if (is_array && child < part->end && parts[child].size)
        return visit_elements(self, at, depth);
    if (part->kind != HP_TYPE_RECORD) {
        HP_PUSH(self->arena, self->members, at);
        return NULL;
    }
    for (; child < part->end && self->steps < MAX_STEPS; child = parts[child].end) {
        const hp_type_part *member = &parts[child];
        const char *path =
            *member->name ? hp_format(self->arena, "%s.%s", at.path, member->name) : at.path;
        HP_TRY(visit(self, (hp_member){member, at.offset + member->offset, path}, depth + 1));
    }
    return NULL;
}

hp_error *hp_list_type_members(hp_arena *arena, const hp_type *type, const uint64_t *offset,
                               hp_members *members) {
    walk self = {arena, type, offset, members, 0};
    return type->count ? visit(&self, (hp_member){type->items, 0, ""}, 0) : NULL;
}
