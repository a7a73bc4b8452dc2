/* Finds the unnamed types that a function or variable is a member, or a template instance, of. */
#pragma once

#include "client/builder/objects/declarations.h"
#include "elf/die.h"

#define EACH_CHILD(child, parent)                                                                  \
    for (int status_ = dwarf_child(parent, &(child)); status_ == 0;                                \
         status_ = dwarf_siblingof(&(child), &(child)))

typedef struct {
    uint64_t offset, parent;
} hp_die_parent;

typedef struct {
    Dwarf *dwarf;
    HP_VECTOR(hp_die_parent) parents; /* of every entry; sorted */
} hp_die_tree;

/* Whether compilers refer to this type by a number. `parent` is the entry that holds it. */
bool hp_is_unnamed_type(Dwarf_Die *type, Dwarf_Die *parent);
hp_error *hp_find_unnamed_types(hp_arena *arena, const hp_die_tree *tree,
                                const hp_declarations *all, uint64_t offset,
                                hp_type_indices *found);
