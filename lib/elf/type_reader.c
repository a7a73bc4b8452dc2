#include "elf/type_reader.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_DIMENSIONS = 8
};

typedef struct {
    hp_arena *arena;
    hp_type *type;
    size_t limit;
} reader;

/* The name of the holder's type, without qualifiers. */
static const char *spell_type(hp_arena *arena, Dwarf_Die *holder) {
    const char *stars = "";
    Dwarf_Die type = *holder;
    for (unsigned depth = 0; depth < HP_MAX_TYPE_DEPTH; depth++) {
        Dwarf_Attribute attribute;
        if (!dwarf_formref_die(dwarf_attr_integrate(&type, DW_AT_type, &attribute), &type))
            break;
        int tag = dwarf_tag(&type);
        const char *name = dwarf_diename(&type);
        const char *keyword = tag == DW_TAG_structure_type     ? "struct"
                              : tag == DW_TAG_class_type       ? "class"
                              : tag == DW_TAG_union_type       ? "union"
                              : tag == DW_TAG_enumeration_type ? "enum"
                              : tag == DW_TAG_subroutine_type  ? "function"
                                                               : "";
        if (name || *keyword)
            return hp_format(arena, "%s%s%s%s", keyword, name && *keyword ? " " : "",
                             name ? name : "", stars);
        if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type)
            stars = hp_format(arena, "%s%c", *stars ? stars : " ",
                              tag == DW_TAG_pointer_type ? '*' : '&');
    }
    return hp_format(arena, "void%s", stars);
}

static bool holds_characters(Dwarf_Die *holder) {
    Dwarf_Die type;
    const char *name = hp_die_type(holder, &type) ? dwarf_diename(&type) : NULL;
    return name && strcmp(name, "char") == 0;
}

static hp_type_kind base_kind(Dwarf_Die *type, uint64_t size) {
    const char *name = dwarf_diename(type);
    switch (hp_die_number(type, DW_AT_encoding)) {
    case DW_ATE_signed:
    case DW_ATE_signed_char:
        return HP_TYPE_SIGNED;
    case DW_ATE_boolean:
        return HP_TYPE_BOOLEAN;
    case DW_ATE_float:
    case DW_ATE_complex_float:
        /* _Float128 can have the size of a long double, and another format. */
        return size == sizeof(float) || size == sizeof(double) ||
                       (size == sizeof(long double) && name && strstr(name, "double"))
                   ? HP_TYPE_FLOAT
                   : HP_TYPE_OTHER_FLOAT;
    case DW_ATE_decimal_float:
        return HP_TYPE_OTHER_FLOAT;
    default:
        return HP_TYPE_UNSIGNED;
    }
}

static hp_error *add(const reader *self, hp_type_part part) {
    part.end = self->type->count + 1;
    HP_PUSH(self->arena, self->type, part);
    return NULL;
}

static hp_error *add_halves(const reader *self, Dwarf_Die *type, hp_type_part whole) {
    uint64_t size = whole.size / 2;
    hp_type_part half = {base_kind(type, size), .size = size, .name = "real",
                         .type_name = whole.type_name};
    whole.kind = HP_TYPE_RECORD;
    HP_TRY(add(self, whole));
    HP_TRY(add(self, half));
    half.offset = size;
    half.name = "imag";
    return add(self, half);
}

static hp_error *add_enumerators(const reader *self, Dwarf_Die *type) {
    Dwarf_Die one;
    for (int status = dwarf_child(type, &one); status == 0 && self->type->count < self->limit;
         status = dwarf_siblingof(&one, &one))
        if (dwarf_tag(&one) == DW_TAG_enumerator && dwarf_diename(&one))
            HP_TRY(
                add(self, (hp_type_part){HP_TYPE_ENUMERATOR, hp_die_number(&one, DW_AT_const_value),
                                         .name = dwarf_diename(&one), .type_name = ""}));
    return NULL;
}

/* Before DWARF 4, and for gcc in it, a field's bits are counted from the top of its storage. */
static void place_bit_field(Dwarf_Die *member, hp_type_part *part) {
    Dwarf_Die type;
    uint64_t first = hp_die_number(member, DW_AT_data_bit_offset);
    uint64_t storage = hp_die_number(member, DW_AT_byte_size);
    if (!storage && hp_die_type(member, &type))
        storage = hp_die_size(&type);
    if (dwarf_hasattr(member, DW_AT_bit_offset))
        first = 8 * storage - hp_die_number(member, DW_AT_bit_offset) - part->bit_count;
    first += 8 * part->offset;
    part->offset = first / 8;
    part->first_bit = first % 8;
}

static hp_error *add_holder(const reader *self, Dwarf_Die *holder, hp_type_part part,
                            unsigned depth);

// NOLINTNEXTLINE(misc-no-recursion): bounded by HP_MAX_TYPE_DEPTH
static hp_error *add_members(const reader *self, Dwarf_Die *type, unsigned depth) {
    Dwarf_Die one;
    for (int status = dwarf_child(type, &one); status == 0; status = dwarf_siblingof(&one, &one)) {
        int tag = dwarf_tag(&one);
        const char *name = dwarf_diename(&one);
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
            dwarf_hasattr(&one, DW_AT_declaration) || hp_die_number(&one, DW_AT_virtuality))
            continue;
        hp_type_part part = {.offset = hp_die_member_offset(&one),
                             .bit_count = hp_die_number(&one, DW_AT_bit_size),
                             .name = name ? name : ""};
        if (part.bit_count)
            place_bit_field(&one, &part);
        HP_TRY(add_holder(self, &one, part, depth + 1));
    }
    return NULL;
}

/* Each dimension is an array of the next. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by HP_MAX_TYPE_DEPTH
static hp_error *add_array(const reader *self, Dwarf_Die *type, hp_type_part part, unsigned depth) {
    const char *element = spell_type(self->arena, type);
    size_t first = self->type->count;
    Dwarf_Die one;
    for (int status = dwarf_child(type, &one);
         status == 0 && self->type->count - first < MAX_DIMENSIONS;
         status = dwarf_siblingof(&one, &one)) {
        uint64_t count = dwarf_hasattr(&one, DW_AT_upper_bound)
                             ? hp_die_number(&one, DW_AT_upper_bound) + 1
                             : hp_die_number(&one, DW_AT_count);
        part.kind = HP_TYPE_ARRAY;
        part.type_name = hp_format(self->arena, "%s[%" PRIu64 "]", element, count);
        HP_TRY(add(self, part));
        part = (hp_type_part){.size = count ? part.size / count : 0, .name = ""};
    }
    size_t end = self->type->count;
    if (end == first)
        return add(self, part);
    if (holds_characters(type))
        self->type->items[end - 1].kind = HP_TYPE_TEXT;
    HP_TRY(add_holder(self, type, part, depth + (unsigned)(end - first)));
    for (size_t i = first; i < end; i++)
        self->type->items[i].end = self->type->count;
    return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by HP_MAX_TYPE_DEPTH
static hp_error *add_by_tag(const reader *self, Dwarf_Die *type, hp_type_part part,
                            unsigned depth) {
    bool has_room = self->type->count < self->limit && depth + MAX_DIMENSIONS < HP_MAX_TYPE_DEPTH;
    if (hp_die_is_reversed(type)) {
        part.kind = HP_TYPE_REVERSED;
        return add(self, part);
    }
    switch (dwarf_tag(type)) {
    case DW_TAG_base_type:
        if (hp_die_number(type, DW_AT_encoding) == DW_ATE_complex_float)
            return add_halves(self, type, part);
        part.kind = base_kind(type, part.size);
        return add(self, part);
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        part.kind = holds_characters(type) ? HP_TYPE_STRING : HP_TYPE_POINTER;
        return add(self, part);
    case DW_TAG_enumeration_type:
        part.kind = HP_TYPE_ENUM;
        HP_TRY(add(self, part));
        return add_enumerators(self, type);
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        part.kind = has_room ? HP_TYPE_RECORD : HP_TYPE_BYTES;
        HP_TRY(add(self, part));
        return has_room ? add_members(self, type, depth) : NULL;
    case DW_TAG_array_type:
        return has_room ? add_array(self, type, part, depth) : add(self, part);
    default:
        return add(self, part);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by HP_MAX_TYPE_DEPTH
static hp_error *add_holder(const reader *self, Dwarf_Die *holder, hp_type_part part,
                            unsigned depth) {
    Dwarf_Die type;
    size_t index = self->type->count;
    if (!hp_die_type(holder, &type))
        return NULL;
    part.size = part.bit_count ? (part.first_bit + part.bit_count + 7) / 8 : hp_die_size(&type);
    part.type_name = spell_type(self->arena, holder);
    HP_TRY(add_by_tag(self, &type, part, depth));
    self->type->items[index].end = self->type->count;
    return NULL;
}

hp_error *hp_read_type(hp_arena *arena, Dwarf_Die *variable, size_t limit, hp_type *type) {
    return add_holder(&(reader){arena, type, limit}, variable, (hp_type_part){.name = ""}, 0);
}
