#include "program/generated.h"

#include "program/resolve.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MAX_SUGGESTED = 8
};

/* An inner entry is published within its method, under a name that begins with the method's. */
static bool is_within(const hp_generated *inner, const hp_generated *outer) {
    size_t length = strlen(outer->name);
    return hp_covers(outer->range, inner->range) && inner->range.start > outer->range.start &&
           strncmp(inner->name, outer->name, length) == 0 &&
           !isalnum((unsigned char)inner->name[length]);
}

static int compare_places(const void *left, const void *right) {
    const hp_generated *a = left;
    const hp_generated *b = right;
    return a->range.start != b->range.start ? hp_compare(a->range.start, b->range.start)
                                            : hp_compare(b->range.end, a->range.end);
}

/* The starts and ends of all published code cut the address space into stretches. */
typedef struct {
    uint64_t start;
    const hp_generated *owner; /* the latest code that covers it */
    size_t skip;               /* a union-find link to the next stretch without an owner */
} stretch;

static size_t next_unowned(stretch *stretches, size_t at) {
    while (stretches[at].skip != at)
        at = stretches[at].skip = stretches[stretches[at].skip].skip;
    return at;
}

/* Goes from the latest code to the oldest. Each takes the stretches that have no owner yet, so the
 * time does not grow with how often an address was reused. */
hp_error *hp_drop_overwritten(hp_publications *all) {
    HP_SCRATCH(scratch);
    HP_VECTOR(stretch) stretches = {0};
    bool *is_dead = NULL;
    size_t kept = 0;
    HP_NEW(&scratch, is_dead, all->count);
    HP_EACH (one, all) {
        HP_PUSH(&scratch, &stretches, (stretch){.start = one->range.start});
        HP_PUSH(&scratch, &stretches, (stretch){.start = one->range.end});
    }
    HP_SORT(&stretches, hp_compare_starts);
    HP_EACH (one, &stretches)
        if (kept == 0 || stretches.items[kept - 1].start != one->start) {
            stretches.items[kept] = (stretch){one->start, NULL, kept};
            kept++;
        }
    stretches.count = kept;
    for (size_t i = all->count; stretches.items && i-- > 0;) {
        const hp_generated *one = &all->items[i];
        size_t first = HP_RANK(&stretches, one->range.start) - 1;
        size_t end = HP_RANK(&stretches, one->range.end) - 1;
        is_dead[i] = first >= end;
        for (size_t at = first; at < end && !is_dead[i]; at++) {
            const hp_generated *later = stretches.items[at].owner;
            is_dead[i] =
                later && later->order != one->order &&
                (is_dead[later - all->items] || !(is_within(later, one) || is_within(one, later)));
        }
        for (size_t at = next_unowned(stretches.items, first); at < end;
             at = next_unowned(stretches.items, at))
            stretches.items[at] = (stretch){stretches.items[at].start, one, at + 1};
    }
    kept = 0;
    for (size_t i = 0; i < all->count; i++)
        if (!is_dead[i])
            all->items[kept++] = all->items[i];
    all->count = kept;
    HP_SORT(all, compare_places);
    return NULL;
}

static int compare_names(const void *left, const void *right) {
    const hp_generated *a = *(const hp_generated *const *)left;
    const hp_generated *b = *(const hp_generated *const *)right;
    int order = strcmp(a->name, b->name);
    return order ? order : hp_compare(a->order, b->order);
}

static void pass_over(hp_program *program, hp_error *error) {
    if (error)
        hp_notice(program, "not searched: %s", error->message);
    hotpatch_error_free(error);
}

static hp_error *read_table(hp_program *program, hp_generated_table *table) {
    hp_publications all = {0};
    pass_over(program, hp_read_perf_map(program, &table->arena, &all));
    pass_over(program, hp_read_gdb_objects(program, &table->arena, &all));
    HP_TRY(hp_drop_overwritten(&all));
    HP_EACH (one, &all) {
        const hp_mapping *mapping = hp_mapping_at(program->process, one->range.start);
        one->is_data =
            one->is_data || (mapping && !one->is_registered && !(mapping->protection & PROT_EXEC));
        if (mapping && hp_mapping_at(program->process, one->range.end - 1))
            HP_PUSH(&table->arena, &table->live, *one);
    }
    uint64_t reach = 0;
    HP_EACH (one, &table->live) {
        one->reach = reach = hp_max(reach, one->range.end);
        HP_PUSH(&table->arena, &table->by_name, one);
    }
    HP_SORT(&table->by_name, compare_names);
    for (size_t i = 1; i < table->by_name.count; i++)
        table->live.items[table->by_name.items[i - 1] - table->live.items].is_superseded =
            strcmp(table->by_name.items[i - 1]->name, table->by_name.items[i]->name) == 0;
    return NULL;
}

static void clear_table(void *context) {
    hp_generated_table *table = context;
    hp_arena_clear(&table->arena);
    *table = (hp_generated_table){0};
}

const hp_generated_table *hp_generated_code(hp_program *program) {
    static const hp_generated_table none;
    hp_generated_table *table = program->generated;
    if (!table && (!(table = hp_allocate(program->arena, 1, sizeof *table)) ||
                   !hp_succeeded(hp_defer(program->arena, clear_table, table))))
        return &none;
    program->generated = table;
    if (!table->is_read && (!hp_succeeded(read_table(program, table)) || table->arena.exhausted))
        program->arena->exhausted = true;
    table->is_read = true;
    return table;
}

void hp_forget_generated_code(hp_program *program) {
    if (program->generated)
        clear_table(program->generated);
}

static bool could_be_generated(const hp_program *program, uint64_t address) {
    const hp_mapping *mapping = hp_mapping_at(program->process, address);
    HP_EACH (addition, &program->additions)
        if (hp_contains(addition->range, address))
            return false;
    return mapping && mapping->protection & PROT_EXEC && !hp_module_at(program, address);
}

const hp_generated *hp_generated_at(hp_program *program, uint64_t address) {
    if (!program->generated && !could_be_generated(program, address))
        return NULL;
    const hp_publications *live = &hp_generated_code(program)->live;
    for (size_t at = HP_RANK(live, address); at > 0 && live->items[at - 1].reach > address; at--)
        if (hp_contains(live->items[at - 1].range, address))
            return &live->items[at - 1];
    return NULL;
}

static size_t first_not_below(const hp_generated_list *sorted, const char *name) {
    size_t low = 0;
    for (size_t high = sorted->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(sorted->items[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

hp_error *hp_generated_named(hp_program *program, const char *name, hp_generated_list *found) {
    static const char *const endings[] = {"", " [", "["};
    const hp_generated_list *sorted = &hp_generated_code(program)->by_name;
    for (size_t i = 0; i < HP_COUNT(endings); i++) {
        const char *start = hp_format(program->arena, "%s%s", name, endings[i]);
        size_t length = strlen(start) + (i == 0);
        for (size_t at = first_not_below(sorted, start);
             at < sorted->count && strncmp(sorted->items[at]->name, start, length) == 0; at++) {
            const char *tag_end = i ? strchr(sorted->items[at]->name + length, ']') : NULL;
            if (i == 0 || (tag_end && !tag_end[1]))
                HP_PUSH(program->arena, found, sorted->items[at]);
        }
    }
    return NULL;
}

const hp_generated *hp_generated_latest(hp_program *program, const char *name) {
    hp_generated_list found = {0};
    const hp_generated *latest = NULL;
    hp_ignore(hp_generated_named(program, name, &found));
    HP_EACH (one, &found)
        if (!latest || strcmp((*one)->name, name) == 0 ||
            (strcmp(latest->name, name) != 0 && (*one)->order > latest->order))
            latest = *one;
    return latest;
}

const char *hp_spell_generated(hp_arena *arena, const hp_generated *code, uint64_t address) {
    if (code->is_superseded)
        return hp_format(arena, "0x%" PRIx64, address);
    if (address == code->range.start)
        return hp_format(arena, HP_JIT_PREFIX "%s", code->name);
    return hp_format(arena, HP_JIT_PREFIX "%s+%#" PRIx64, code->name, address - code->range.start);
}

hp_error *hp_unknown_generated(hp_program *program, const char *name) {
    const hp_generated_list *sorted = &hp_generated_code(program)->by_name;
    const char *list = "";
    size_t count = 0;
    if (!sorted->count)
        return hp_refuse("the process has no " HP_JIT_PREFIX
                         "%s: it publishes no generated code, in a /tmp/perf-PID.map or through "
                         "GDB's JIT interface",
                         name);
    HP_EACH (one, sorted)
        if (!(*one)->is_superseded &&
            (strcasestr((*one)->name, name) || hp_is_near_name(name, (*one)->name)) &&
            count++ < MAX_SUGGESTED)
            list = hp_format(program->arena, "%s\n" HP_JIT_PREFIX "%s", list, (*one)->name);
    return hp_refuse("the process has no " HP_JIT_PREFIX
                     "%s; it may not have been compiled yet, or have been evicted%s%s",
                     name, count ? "\nThe nearest names are:" : "", list);
}
