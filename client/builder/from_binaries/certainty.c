/* What keeps a piece out of a patch although the comparison has no objection: it was not recovered
 * with certainty, or the check that it needs takes source code. */
#include "client/builder/from_binaries/update.h"

#include <string.h>

static bool has_symbol(const hp_atom *atom, const char *name) {
    HP_EACH (symbol, &atom->symbols)
        if (strcmp((*symbol)->name, name) == 0)
            return true;
    return false;
}

/* Another function of the new build, which the old one had at the same address. */
static const char *folded_with(const hp_update *update, const hp_atom *function) {
    const hp_symtab *symbols = &update->new.file->symtab;
    HP_EACH (old, &function->twin->symbols) {
        const char *name = (*old)->name;
        for (const hp_symbol *other = NULL;
             !has_symbol(function, name) && (other = hp_symtab_family(symbols, name, other));)
            if (strcmp(other->name, name) == 0 &&
                other->address != hp_piece_of(function)->range.start)
                return name;
    }
    return NULL;
}

static bool takes_own_labels(const hp_piece *code) {
    HP_EACH (edge, &code->atom.edges) {
        const hp_atom *table = edge->atom;
        if (edge->is_label)
            return true;
        if (table && table->kind == HP_ATOM_DATA && table->edges.count &&
            table->edges.items[0].is_label && table->edges.items[0].type == hp_pointer_relocation())
            return true;
    }
    return false;
}

/* At -g1 a compiler describes functions, but no types. */
static bool has_types(const hp_piece *function) {
    Dwarf_Die unit = function->source->die;
    Dwarf_Die die = function->debug->die;
    Dwarf_Die child;
    if (!unit.addr || dwarf_hasattr_integrate(&die, DW_AT_type) ||
        dwarf_hasattr_integrate(&die, DW_AT_prototyped))
        return true;
    for (int status = dwarf_child(&unit, &child); status == 0;
         status = dwarf_siblingof(&child, &child))
        if (dwarf_tag(&child) == DW_TAG_imported_unit || dwarf_tag(&child) == DW_TAG_base_type ||
            dwarf_hasattr(&child, DW_AT_type))
            return true;
    return false;
}

static bool is_described(const hp_piece *function) {
    return function->debug ? has_types(function) : function->source->die.addr != NULL;
}

/* A changed function that is too short for a jump is reached only through its replaced callers. */
static const hp_atom *short_callee(const hp_update *update, const hp_atom *caller) {
    HP_EACH (edge, &caller->edges)
        if (edge->is_call && edge->atom && edge->atom->parted_from &&
            hp_is_too_short(&update->diff, edge->atom->parted_from))
            return edge->atom;
    return NULL;
}

static const char *obstacle_of(hp_arena *arena, const hp_update *update, const hp_piece *piece) {
    const hp_atom *atom = &piece->atom;
    if (piece->obstacle || atom->kind != HP_ATOM_CODE)
        return piece->obstacle;
    if (atom->owner->is_changed && piece->scan.jumps_to_stored_address && takes_own_labels(piece))
        return "it jumps to labels whose addresses may have been stored; those would lead from the "
               "new code into the old";
    const hp_atom *callee = has_symbol(atom->owner, "main") ? short_callee(update, atom) : NULL;
    if (callee)
        return hp_format(arena,
                         "it never starts again, and so would go on calling the old %s, which "
                         "changes and is too short for a jump",
                         hp_atom_label(arena, callee));
    const char *table =
        atom->twin && !piece->listed_in ? hp_piece_of(atom->twin)->listed_in : piece->listed_in;
    if (table)
        return hp_format(arena,
                         "a table in the section %s lists places within it; the program would "
                         "go on using the old places",
                         table);
    if (!atom->is_changed || !atom->twin)
        return NULL;
    const char *other = folded_with(update, atom);
    if (other)
        return hp_format(arena,
                         "%s and %s have one address in the process, so neither can change alone",
                         atom->name, other);
    if (!is_described(piece) || !is_described(hp_piece_of(atom->twin)))
        return "the debug information has none of its types, so they cannot be compared; only a "
               "build with full debug information has them";
    return NULL;
}

/* The only global function of the new build that has this name, or NULL. */
static hp_atom *new_function(const hp_diff *diff, const hp_unit_symbol *symbol) {
    hp_atom_index found = hp_with_key(&diff->new_globals, symbol->name);
    return symbol->is_global && found.count == 1 && found.items->atom->kind == HP_ATOM_CODE
               ? found.items->atom
               : NULL;
}

static hp_error *refuse_unless_same(hp_diff *diff, const hp_atom *old, hp_atom *new,
                                    const char *reason) {
    const char *why_kept = new->why_kept;
    bool same = false;
    HP_TRY(hp_is_same(diff, old, new, HP_CLONES_BY_TWIN, &same));
    new->why_kept = why_kept;
    if (!same)
        hp_piece_of(new)->refusal = reason;
    return NULL;
}

/* An alias can move to another function although no code changes at all. */
hp_error *hp_check_aliases(hp_update *update) {
    hp_diff *diff = &update->diff;
    HP_EACH (old, &diff->old_atoms) {
        const char *first_name = NULL;
        hp_atom *first = NULL;
        HP_EACH (symbol, &(*old)->symbols) {
            hp_atom *new = (*old)->symbols.count > 1 ? new_function(diff, *symbol) : NULL;
            if (!first) {
                first = new;
                first_name = (*symbol)->name;
            }
            if (!new || new == first)
                continue;
            const char *reason = hp_format(
                update->arena,
                "%s and %s are one function in the process, as aliases or folded by the linker, "
                "and the update gives them different code",
                first_name, (*symbol)->name);
            HP_TRY(refuse_unless_same(diff, *old, first, reason));
            HP_TRY(refuse_unless_same(diff, *old, new, reason));
        }
    }
    return NULL;
}

hp_error *hp_check_recovery(hp_diff *diff, const hp_update *update) {
    HP_EACH (atom, &diff->carried) {
        const char *obstacle = obstacle_of(diff->arena, update, hp_piece_of(*atom));
        bool renumbers = false;
        if (!obstacle && (*atom)->kind == HP_ATOM_CODE && (*atom)->is_changed && (*atom)->twin)
            HP_TRY(hp_renumbers_line_states(diff->decoder, *atom, &renumbers));
        if (renumbers)
            obstacle = "it switches on line numbers that it has stored, as a coroutine in C does, "
                       "and those change; a call that is suspended would go on in the wrong place";
        if (obstacle)
            hp_add_refusal(diff, hp_format(diff->arena, "%s cannot go into a patch, because %s",
                                           hp_atom_label(diff->arena, (*atom)->owner), obstacle));
    }
    return hp_arena_check(diff->arena);
}
