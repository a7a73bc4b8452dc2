#include "elf/variables.h"

#include "elf/die.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEPTH = 64,
    MAX_STEPS = 1 << 20 /* nested unions could otherwise take exponential time */
};

typedef struct {
    uint64_t address;
    Dwarf_Die die;
    bool is_encoded;
} defined;

typedef struct {
    const char *name;
    Dwarf_Die die;
} declared;

struct hp_variables {
    hp_arena *arena;
    HP_VECTOR(defined) definitions;   /* sorted by address */
    HP_VECTOR(declared) declarations; /* sorted by name */
};

/* Go's linker stores a location as a plain block, which libdw does not decode from DWARF 4 on. */
static bool is_plain_address(Dwarf_Attribute *location, uint64_t *address) {
    Dwarf_Block block;
    if (dwarf_formblock(location, &block) != 0 || block.length != 1 + sizeof *address ||
        block.data[0] != DW_OP_addr)
        return false;
    memcpy(address, block.data + 1, sizeof *address);
    return true;
}

static bool has_static_address(Dwarf_Die *variable, uint64_t *address, bool *is_encoded) {
    Dwarf_Attribute location;
    Dwarf_Attribute indexed;
    Dwarf_Op *steps = NULL;
    size_t count = 0;
    if (!dwarf_attr(variable, DW_AT_location, &location))
        return false;
    if (dwarf_getlocation(&location, &steps, &count) != 0)
        return is_plain_address(&location, address) && *address != 0;
    /* For a static that only ever has two values, clang stores one bit. */
    *is_encoded = count > 2 && steps[1].atom == DW_OP_deref_size;
    if (count == 0 || (count > 2 && !*is_encoded) ||
        (count == 2 && steps[1].atom != DW_OP_plus_uconst))
        return false;
    Dwarf_Addr base = steps[0].number;
    if (steps[0].atom != DW_OP_addr &&
        (steps[0].atom != DW_OP_addrx || dwarf_getlocation_attr(&location, steps, &indexed) != 0 ||
         dwarf_formaddr(&indexed, &base) != 0))
        return false;
    *address = base + (count == 2 ? steps[1].number : 0);
    return base != 0; /* the linker has discarded it */
}

static hp_error *add_variable(Dwarf_Die *die, void *context) {
    hp_variables *all = context;
    uint64_t address = 0;
    bool is_encoded = false;
    if (dwarf_tag(die) != DW_TAG_variable)
        return NULL;
    if (has_static_address(die, &address, &is_encoded)) {
        HP_PUSH(all->arena, &all->definitions, (defined){address, *die, is_encoded});
    } else if (dwarf_hasattr(die, DW_AT_declaration)) {
        const char *name = hp_die_string(die, DW_AT_linkage_name);
        name = name ? name : hp_die_string(die, DW_AT_name);
        if (name)
            HP_PUSH(all->arena, &all->declarations, (declared){name, *die});
    }
    return NULL;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const declared *)a)->name, ((const declared *)b)->name);
}

hp_error *hp_variables_read(const hp_image *debug, hp_variables **variables) {
    Dwarf *dwarf = hp_image_dwarf(debug);
    hp_variables *all = NULL;
    HP_NEW(debug->arena, all, 1);
    all->arena = debug->arena;
    Dwarf_CU *unit = NULL;
    Dwarf_Die top;
    uint8_t kind = 0;
    bool complete = true; /* a variable that cannot be read is one of unknown type */
    while (dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, &kind, &top, NULL) == 0)
        if (kind == DW_UT_compile || kind == DW_UT_partial)
            HP_TRY(hp_walk_dies(&top, add_variable, all, &complete));
    HP_SORT(&all->definitions, hp_compare_starts);
    HP_SORT(&all->declarations, compare_names);
    *variables = all;
    return NULL;
}

/* The type without its typedefs and qualifiers. */
static bool type_of(Dwarf_Die *holder, Dwarf_Die *type) {
    Dwarf_Attribute attribute;
    if (!dwarf_formref_die(dwarf_attr_integrate(holder, DW_AT_type, &attribute), type) ||
        dwarf_peel_type(type, type) != 0)
        return false;
    /* With -fdebug-types-section, a stub stands for the type in another unit. */
    return !dwarf_attr(type, DW_AT_signature, &attribute) || dwarf_formref_die(&attribute, type);
}

/* 0 if it is unknown, as that of a flexible array is. */
static uint64_t size_of(Dwarf_Die *type) {
    Dwarf_Word size = 0;
    return dwarf_aggregate_size(type, &size) == 0 ? size : 0;
}

static hp_domain domain_of(Dwarf_Word encoding) {
    if (encoding == DW_ATE_signed || encoding == DW_ATE_signed_char)
        return HP_SIGNED;
    if (encoding == DW_ATE_unsigned || encoding == DW_ATE_unsigned_char)
        return HP_UNSIGNED;
    return encoding == DW_ATE_boolean ? HP_BOOLEAN : HP_ANY_BITS;
}

static hp_scalar base_scalar(Dwarf_Die *type, uint64_t offset) {
    const char *name = dwarf_diename(type);
    Dwarf_Word encoding = hp_die_number(type, DW_AT_encoding);
    hp_scalar scalar = {HP_SCALAR_INTEGER, name ? name : "integer", size_of(type), offset,
                        domain_of(encoding)};
    if (encoding == DW_ATE_complex_float && scalar.size > 1) {
        scalar.size /= 2;
        scalar.offset %= scalar.size;
    }
    if (encoding == DW_ATE_float || encoding == DW_ATE_complex_float) {
        /* _Float128 can have the size of a long double, and another format. */
        bool is_standard = scalar.size == sizeof(float) || scalar.size == sizeof(double) ||
                           (scalar.size == sizeof(long double) && strstr(scalar.name, "double"));
        scalar.kind = is_standard ? HP_SCALAR_FLOAT : HP_SCALAR_OTHER_FLOAT;
    } else if (encoding == DW_ATE_decimal_float) {
        scalar.kind = HP_SCALAR_OTHER_FLOAT;
    }
    return scalar;
}

/* What is known of an address that two members of a union share. */
static hp_scalar overlay(hp_scalar a, hp_scalar b) {
    if (a.kind == b.kind && a.size == b.size && a.offset == b.offset) {
        a.domain = a.domain == b.domain ? a.domain : HP_ANY_BITS;
        return a;
    }
    bool are_integers = (a.kind == HP_SCALAR_INTEGER || a.kind == HP_SCALAR_BITS) &&
                        (b.kind == HP_SCALAR_INTEGER || b.kind == HP_SCALAR_BITS);
    return (hp_scalar){.kind = are_integers ? HP_SCALAR_BITS : HP_SCALAR_AMBIGUOUS};
}

static bool is_data_member(Dwarf_Die *die) {
    int tag = dwarf_tag(die);
    return (tag == DW_TAG_member || tag == DW_TAG_inheritance) &&
           !dwarf_hasattr(die, DW_AT_declaration) && !dwarf_hasattr(die, DW_AT_bit_size) &&
           !hp_die_number(die, DW_AT_virtuality);
}

/* DWARF 2 gives a member's offset as an expression, which libdw makes of a constant too. */
static uint64_t member_offset(Dwarf_Die *member) {
    Dwarf_Attribute attribute;
    Dwarf_Op *steps = NULL;
    size_t count = 0;
    if (!dwarf_attr(member, DW_AT_data_member_location, &attribute))
        return 0;
    if (dwarf_getlocation(&attribute, &steps, &count) == 0 && count == 1 &&
        steps->atom == DW_OP_plus_uconst)
        return steps->number;
    return hp_die_number(member, DW_AT_data_member_location);
}

static bool find_scalar(Dwarf_Die *holder, uint64_t offset, int depth, size_t *steps,
                        hp_scalar *scalar);

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool find_in_members(Dwarf_Die *record, uint64_t offset, int depth, size_t *steps,
                            hp_scalar *scalar) {
    bool is_found = false;
    Dwarf_Die member;
    for (int status = dwarf_child(record, &member); status == 0 && ++*steps < MAX_STEPS;
         status = dwarf_siblingof(&member, &member)) {
        hp_scalar inner;
        if (!is_data_member(&member) || member_offset(&member) > offset ||
            !find_scalar(&member, offset - member_offset(&member), depth + 1, steps, &inner))
            continue;
        *scalar = is_found ? overlay(*scalar, inner) : inner;
        is_found = true;
    }
    return is_found;
}

/* Looks `offset` bytes into the type of a variable, member or array. False if nothing is there. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool find_scalar(Dwarf_Die *holder, uint64_t offset, int depth, size_t *steps,
                        hp_scalar *scalar) {
    Dwarf_Die type;
    Dwarf_Die element;
    if (depth == MAX_DEPTH || !type_of(holder, &type))
        return false;
    int tag = dwarf_tag(&type);
    uint64_t size = size_of(&type);
    if (tag == DW_TAG_array_type) {
        uint64_t stride = type_of(&type, &element) ? size_of(&element) : 0;
        return stride && (offset < size || !size) &&
               find_scalar(&type, offset % stride, depth + 1, steps, scalar);
    }
    if (offset >= size)
        return false;
    if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type)
        return find_in_members(&type, offset, depth, steps, scalar);
    if (tag == DW_TAG_base_type)
        *scalar = base_scalar(&type, offset);
    else
        *scalar =
            (hp_scalar){HP_SCALAR_INTEGER, tag == DW_TAG_enumeration_type ? "enum" : "pointer",
                        size, offset, tag == DW_TAG_enumeration_type ? HP_ANY_BITS : HP_ADDRESS};
    return true;
}

static hp_scalar scalar_in(Dwarf_Die variable, uint64_t offset) {
    hp_scalar scalar = {0};
    Dwarf_Die type;
    size_t steps = 0;
    bool is_found = find_scalar(&variable, offset, 0, &steps, &scalar);
    if (steps >= MAX_STEPS)
        return (hp_scalar){0};
    if (!is_found && type_of(&variable, &type) && offset < size_of(&type))
        return (hp_scalar){.kind = HP_SCALAR_BITS};
    return scalar;
}

hp_scalar hp_scalar_at(const hp_variables *variables, uint64_t address, const hp_symbol *symbol) {
    size_t rank = HP_RANK(&variables->definitions, address);
    const defined *nearest = rank ? &variables->definitions.items[rank - 1] : NULL;
    if (nearest && nearest->is_encoded)
        return (hp_scalar){.kind =
                               address == nearest->address ? HP_SCALAR_ENCODED : HP_SCALAR_UNKNOWN};
    /* An earlier variable of unknown size must not claim this symbol's bytes. */
    if (nearest && (!symbol || nearest->address >= symbol->address))
        return scalar_in(nearest->die, address - nearest->address);
    if (!symbol || symbol->is_local || !variables->declarations.count)
        return (hp_scalar){0};
    const declared *found =
        bsearch(&(declared){.name = symbol->name}, variables->declarations.items,
                variables->declarations.count, sizeof *found, compare_names);
    return found ? scalar_in(found->die, address - symbol->address) : (hp_scalar){0};
}
