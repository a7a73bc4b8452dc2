/* What an object's debug information says of its source: types, functions and static locals. */
#pragma once

#include "elf/die.h"

typedef struct {
    const char *name;
    const char *type;      /* only as much of it as decides the representation */
    uint64_t offset, size; /* in bits; for an enumerator, its value and 0 */
} hp_type_member;

typedef struct {
    const char *name; /* "struct shop::cart" */
    size_t order;     /* tells namesakes apart */
    uint64_t size;
    enum {
        HP_RECORD,
        HP_ENUMERATION,
        HP_VARIABLE
    } kind;
    HP_VECTOR(hp_type_member) members;
} hp_layout;

/* Indices into the unit's `unnamed_types`. */
typedef hp_addresses hp_type_indices;

/* A lambda's closure, or another local type without a name. Symbols know it only by a number. */
typedef struct {
    uint64_t offset; /* of its entry in the debug information */
    const char *file;
    uint64_t line;
    hp_layout layout;
    uint64_t scope;              /* the offset of the entry that holds it */
    hp_type_indices scope_types; /* those that the name of that scope mentions */
} hp_unnamed_type;

typedef struct {
    const char *name, *file;
    uint64_t line;
    uint32_t section; /* that holds its code; 0 if it has none of its own */
    bool is_inlined;
    const char *signature;
    hp_return_kind returns;
    const char *parent;            /* the function around a nested one, or NULL */
    uint64_t entry;                /* its offset in the debug information */
    hp_type_indices unnamed_types; /* those that its symbol mentions */
    const char
        *inlined_symbol; /* the mangled name of a C++ function without code of its own, or NULL */
} hp_definition;

typedef struct {
    const char *name; /* "count in next_id", or "count in " if the function is not named */
    uint32_t section;
    uint64_t offset, line;
    const char *file;
    uint64_t entry;
    hp_type_indices unnamed_types;
} hp_static_local;

typedef struct {
    HP_VECTOR(hp_layout) layouts; /* sorted by name */
    HP_VECTOR(hp_definition) functions;
    HP_VECTOR(hp_static_local) static_locals;
    HP_VECTOR(hp_unnamed_type) unnamed_types; /* C++ only; sorted */
} hp_declarations;

/* `unlocated` names the symbols of the variables that have no location in the debug information. */
hp_error *hp_read_declarations(hp_arena *arena, const void *object, size_t size,
                               const hp_strings *unlocated, hp_declarations *declarations);

typedef HP_VECTOR(Dwarf_Die) hp_dies;

/* The same for one unit of a linked file, which has no sections of its own. */
hp_error *hp_read_linked_declarations(hp_arena *arena, const Dwarf_Die *unit,
                                      hp_declarations *declarations);
/* How a function's result and parameters are stored. */
const char *hp_signature_of(hp_arena *arena, Dwarf_Die *function);
bool hp_has_fixed_address(Dwarf_Die *variable, Dwarf_Addr *address);
/* For a variable without a location, within `function` unless that is NULL. */
bool hp_is_symbol_of(const char *symbol, Dwarf_Die *variable, const char *function);
