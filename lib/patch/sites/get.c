#include "patch/sites/get.h"

#include "patch/sites/locate.h"
#include "patch/sites/real.h"
#include "patch/sites/show.h"
#include "program/patch_variables.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_PLACES = 1000,
    MAX_TEXT = 200,
    MAX_BYTES = 32
};

typedef struct {
    hp_program *program;
    hp_locator locator; /* for its cache of debug information */
    hotpatch_value **tail;
} getter;

/* As a C string, up to its zero or to `size` bytes. */
static const char *show_text(hp_program *program, uint64_t address, uint64_t size) {
    uint8_t bytes[MAX_TEXT + 1];
    char text[4 * sizeof bytes];
    size_t length = 0;
    size_t count = hp_read_some(program->process, address, bytes, hp_min(size, sizeof bytes));
    size_t at = 0;
    for (; at < hp_min(count, MAX_TEXT) && bytes[at]; at++) {
        static const char special[] = "\"\\\n\t\r";
        const char *escaped = strchr(special, bytes[at]);
        if (escaped || bytes[at] < ' ' || bytes[at] > '~')
            text[length++] = '\\';
        if (escaped)
            text[length++] = "\"\\ntr"[escaped - special];
        else if (bytes[at] < ' ' || bytes[at] > '~')
            for (int shift = 6; shift >= 0; shift -= 3)
                text[length++] = (char)('0' + (bytes[at] >> shift & 7));
        else
            text[length++] = (char)bytes[at];
    }
    if (!count && size)
        return "(not readable)";
    return hp_format(program->arena, "\"%.*s\"%s", (int)length, text,
                     at < count && bytes[at] ? "..." : "");
}

static uint64_t lowest_bits(uint64_t value, uint64_t count) {
    return count < 64 ? value & ((UINT64_C(1) << count) - 1) : value;
}

/* Gives the value of an integer or a bit-field, and how many bits it has. */
static uint64_t load_bits(const hp_type_part *part, const uint8_t *bytes, uint64_t *width) {
    uint64_t value = 0;
    *width = hp_min(part->bit_count ? part->bit_count : 8 * part->size, 64);
    for (uint64_t i = 0, bit = part->first_bit % 8; i < *width; i++, bit++)
        value |= (uint64_t)(bytes[bit / 8] >> bit % 8 & 1) << i;
    return value;
}

static int64_t with_sign(uint64_t value, uint64_t width) {
    return (int64_t)(width && value >> (width - 1) ? value | ~lowest_bits(UINT64_MAX, width)
                                                   : value);
}

static const char *show_enum(hp_arena *arena, const hp_type *type, const hp_type_part *part,
                             uint64_t value, uint64_t width) {
    for (const hp_type_part *one = part + 1; one < type->items + part->end; one++)
        if (lowest_bits(one->offset, width) == value)
            return hp_format(arena, "%s (%" PRId64 ")", one->name, (int64_t)one->offset);
    return hp_format(arena, "%" PRId64, part->bit_count ? (int64_t)value : with_sign(value, width));
}

static const char *show_pointer(hp_program *program, const hp_type_part *part, uint64_t value) {
    if (!value)
        return "NULL";
    return part->kind == HP_TYPE_STRING ? show_text(program, value, UINT64_MAX)
                                        : hp_show_address(program, value);
}

/* With the fewest digits that give the same number again. */
static const char *show_real(hp_arena *arena, const uint8_t *bytes, size_t size) {
    float single = 0;
    double twice = 0;
    const char *text = hp_show_real(arena, bytes, size);
    memcpy(&single, bytes, sizeof single);
    memcpy(&twice, bytes, sizeof twice);
    for (int digits = 7; size == sizeof single && digits <= 9 && strtof(text, NULL) != single;)
        text = hp_format(arena, "%.*g", digits++, (double)single);
    for (int digits = 16; size == sizeof twice && digits <= 17 && strtod(text, NULL) != twice;)
        text = hp_format(arena, "%.*g", digits++, twice);
    return text;
}

static const char *show_bytes(hp_program *program, const hp_type *type, const hp_type_part *part,
                              const uint8_t *bytes) {
    hp_arena *arena = program->arena;
    uint64_t width = 0;
    uint64_t value = load_bits(part, bytes, &width);
    bool is_word = part->bit_count ? part->bit_count <= 64 : part->size <= sizeof value;
    if (part->kind == HP_TYPE_FLOAT &&
        (part->size == sizeof(float) || part->size == sizeof(double) ||
         part->size == sizeof(long double)))
        return show_real(arena, bytes, part->size);
    switch (is_word ? part->kind : HP_TYPE_BYTES) {
    case HP_TYPE_SIGNED:
        /* Without a type it may be a pointer too. */
        return !part->type_name && width == 64 && hp_mapping_at(program->process, value)
                   ? hp_show_address(program, value)
                   : hp_format(arena, "%" PRId64, with_sign(value, width));
    case HP_TYPE_BOOLEAN:
        return value > 1 ? hp_format(arena, "%" PRIu64, value) : value ? "true" : "false";
    case HP_TYPE_UNSIGNED:
        return hp_format(arena, "%" PRIu64, value);
    case HP_TYPE_ENCODED:
        return value ? "changed (1)" : "initial (0)";
    case HP_TYPE_ENUM:
        return show_enum(arena, type, part, value, width);
    case HP_TYPE_POINTER:
    case HP_TYPE_STRING:
        return show_pointer(program, part, value);
    default:
        return hp_format(arena, "{%s%s}", hp_hex(arena, bytes, hp_min(part->size, MAX_BYTES), " "),
                         part->size > MAX_BYTES ? " ..." : "");
    }
}

/* `row` has all but its type and value. */
static hp_error *add_value(getter *self, const hp_type *type, const hp_type_part *part,
                           hotpatch_value row) {
    hp_program *program = self->program;
    uint8_t bytes[MAX_BYTES] = {0};
    HP_TRY(hp_read(program->process, row.address, bytes, hp_min(part->size, sizeof bytes)));
    row.type = part->bit_count
                   ? hp_format(program->arena, "%s:%" PRIu64, part->type_name, part->bit_count)
                   : part->type_name;
    row.value = part->kind == HP_TYPE_TEXT ? show_text(program, row.address, part->size)
                                           : show_bytes(program, type, part, bytes);
    HP_NEW(program->arena, *self->tail, 1);
    **self->tail = row;
    self->tail = &(*self->tail)->next;
    return NULL;
}

static hp_error *add_one(getter *self, const hp_place *place, hp_type_part part) {
    part.end = 1;
    return add_value(self, &(hp_type){&part, 1, 0}, &part,
                     (hotpatch_value){.place = place->text, .address = place->address});
}

static hp_error *add_stated(getter *self, const hp_edit *edit, const hp_place *place) {
    hp_type_part part = {HP_TYPE_SIGNED, .size = edit->width};
    if (edit->format == HP_FLOAT) {
        part.kind = HP_TYPE_FLOAT;
        part.type_name = edit->width == sizeof(float) ? "float" : "double";
    }
    const hp_symbol *symbol = place->symbol;
    if (symbol && !place->has_offset && symbol->size && symbol->size < edit->width)
        hp_notice(self->program,
                  "%s has %" PRIu64 " bytes, so its value here includes what follows it",
                  place->text, (uint64_t)symbol->size);
    return add_one(self, place, part);
}

static hp_error *add_untyped(getter *self, const hp_place *place) {
    uint64_t size = place->symbol && !place->has_offset ? place->symbol->size : 0;
    bool is_integer = size == 1 || size == 2 || size == 4 || size == 8;
    if (!size)
        return hp_refuse(
            "the type at %s is not known; write %s/8, /16, /32, /64, /float or /double",
            place->text, place->text);
    hp_notice(self->program, "a variable without debug information is shown as an integer or as "
                             "bytes; PLACE/float and PLACE/double state another type");
    return add_one(self, place,
                   (hp_type_part){is_integer ? HP_TYPE_SIGNED : HP_TYPE_BYTES, .size = size});
}

static hp_error *find_type(getter *self, uint64_t address, hp_type *type, uint64_t *start) {
    hp_program *program = self->program;
    const hp_patch_variable *own = hp_patch_variable_at(program, address);
    hp_module *module = hp_module_at(program, address);
    hp_variables *variables = NULL;
    if (own && own->type) {
        *start = own->symbol.address;
        return hp_type_from_text(program->arena, own->type, type);
    }
    if (module)
        HP_TRY(hp_variables_of(&self->locator, module, &variables));
    if (!variables)
        return NULL;
    address -= module->bias;
    HP_TRY(hp_type_at(variables, address,
                      hp_symtab_covering(hp_module_symtab(program, module), address), type, start));
    *start += module->bias;
    return NULL;
}

/* Each member's place can be given to `set`. */
static const char *spell_member(hp_arena *arena, const hp_place *place, uint64_t address) {
    if (!place->has_offset && address >= place->address)
        return hp_format(arena, "%s+%" PRIu64, place->text, address - place->address);
    return address == place->address ? place->text : hp_format(arena, "%#" PRIx64, address);
}

static hp_error *add_typed(getter *self, const hp_place *place) {
    hp_arena *arena = self->program->arena;
    hp_type type = {0};
    hp_members members = {0};
    uint64_t start = 0;
    HP_TRY(find_type(self, place->address, &type, &start));
    uint64_t offset = place->address - start;
    bool is_whole = !offset && !place->has_offset;
    if (type.count && type.items[0].size)
        HP_TRY(hp_list_type_members(arena, &type, is_whole ? NULL : &offset, &members));
    HP_EACH (member, &members) {
        hotpatch_value row = {.place = place->text, .address = start + member->offset};
        row.member = *member->path ? member->path : NULL;
        if (row.member || row.address != place->address)
            row.place = spell_member(arena, place, row.address);
        HP_TRY(add_value(self, &type, member->part, row));
    }
    if (members.is_cut)
        hp_notice(self->program,
                  "%s is shown up to %u elements of an array and %u values in all; %s+OFFSET shows "
                  "any other",
                  place->text, HP_MAX_ELEMENTS, HP_MAX_MEMBERS, place->text);
    return members.count ? NULL : add_untyped(self, place);
}

static hp_error *add_place(getter *self, const char *text) {
    hp_program *program = self->program;
    hp_edit edit;
    hp_place place;
    hp_function function;
    HP_TRY(hp_edit_at(program->arena, text, &edit));
    HP_TRY(hp_check_not_java(edit.place));
    if ((edit.kind && edit.kind != HP_SITE_DATA && edit.kind != HP_SITE_IMPORT) ||
        edit.format == HP_TABLE_OFFSET)
        return hp_refuse("%s cannot be read as that; write /8, /16, /32, /64, /float or /double",
                         text);
    HP_TRY(hp_resolve(program, hp_edit_full_place(program->arena, &edit), &place));
    if (edit.width)
        return add_stated(self, &edit, &place);
    if (place.import)
        return add_one(
            self, &place,
            (hp_type_part){HP_TYPE_POINTER, .size = sizeof(uint64_t), .type_name = "GOT slot"});
    if (hp_function_at(program, place.address, &function))
        return hp_refuse("%s is code, not a variable; `disassemble` shows it", place.text);
    return add_typed(self, &place);
}

hp_error *hp_get_values(hp_program *program, const char *const *places, size_t count,
                        const hotpatch_value **values) {
    hotpatch_value *first = NULL;
    getter self = {program, {.program = program}, &first};
    if (count == 0 || count > MAX_PLACES)
        return hp_refuse("name 1 to %d places", MAX_PLACES);
    for (size_t i = 0; i < count; i++)
        HP_TRY(add_place(&self, places[i]));
    *values = first;
    return hp_process_check(program->process);
}
