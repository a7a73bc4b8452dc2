/* Only a function's entry is redirected. An address within it that the process has stored, or that
 * a table lists, still belongs to the old code. */
#include "client/builder/compare/diff.h"

#include <string.h>

/* Refuses a variable that holds a replaced function's label: new code would jump into the old. */
static void check_stored_labels(hp_diff *diff) {
    HP_EACH (data, &diff->new_atoms)
        HP_EACH (edge, &(*data)->edges)
            if ((*data)->kind == HP_ATOM_DATA && (*data)->is_running && edge->is_label &&
                edge->atom->is_carried)
                hp_add_refusal(diff,
                               hp_format(diff->arena,
                                         "%s holds the address of a label in %s, which changes",
                                         hp_atom_label(diff->arena, *data),
                                         hp_atom_label(diff->arena, edge->atom)));
}

static bool is_used(const hp_atom *data) {
    HP_EACH (user, &data->unit->atoms)
        HP_EACH (edge, &(*user)->edges)
            if (edge->atom == data)
                return true;
    return false;
}

/* The function that is replaced along with this code of either build, or NULL. */
static const hp_atom *replaced_function(const hp_atom *code) {
    if (code->is_carried)
        return code->owner->is_changed || code->owner == code ? code->owner : NULL;
    return code->twin && code->twin->is_carried ? code->twin : NULL;
}

static bool points_at_entry(const hp_edge *edge) {
    HP_EACH (symbol, &edge->atom->symbols)
        if ((int64_t)((*symbol)->value - edge->atom->range.start) == edge->within)
            return !edge->atom->is_part;
    return false;
}

/* Static keys and exception fix-ups list places in the code, for the program to rewrite or look up.
 */
static void check_site_tables(hp_diff *diff, const hp_unit *unit) {
    HP_EACH (each, &unit->atoms) {
        const hp_atom *table = *each;
        if (table->kind != HP_ATOM_DATA || hp_is_harmless_table(table->section->name))
            continue;
        HP_EACH (edge, &table->edges) {
            const hp_atom *function =
                edge->is_label && !points_at_entry(edge) ? replaced_function(edge->atom) : NULL;
            if (!function)
                continue;
            if (!hp_atom_is_in_table(table) && is_used(table))
                break;
            hp_add_refusal(diff,
                           hp_format(diff->arena,
                                     "a table in the section %s lists places within %s, which "
                                     "changes; the program would "
                                     "go on using the old places",
                                     table->section->name, hp_atom_label(diff->arena, function)));
        }
    }
}

static bool is_text_of(hp_arena *arena, const hp_function_text *text, const hp_atom *function) {
    const hp_definition *definition = function->section->function;
    /* A lambda's text is part of the function around it, which its mangled name includes. */
    return (definition && hp_function_is_called(text, definition->name)) ||
           strstr(function->name, hp_format(arena, "Z%zu%s", strlen(text->name), text->name));
}

/* A threaded interpreter stores the addresses of its labels in the programs that it prepares. */
static hp_error *check_computed_gotos(hp_diff *diff, const hp_unit *unit) {
    HP_SCRATCH(scratch);
    hp_source source;
    if (!unit->text_path)
        return NULL;
    HP_TRY(hp_source_read(&scratch, unit->text_path, &source));
    HP_EACH (text, &source.functions) {
        if (!hp_jumps_to_stored_label(&source, text))
            continue;
        HP_EACH (atom, &unit->atoms) {
            const hp_atom *function =
                (*atom)->kind == HP_ATOM_CODE ? replaced_function(*atom) : NULL;
            if (function && function->is_changed && is_text_of(&scratch, text, *atom))
                hp_add_refusal(diff, hp_format(diff->arena,
                                               "%s changes, and jumps to labels whose addresses "
                                               "may have been stored; those "
                                               "would lead from the new code into the old",
                                               hp_atom_label(diff->arena, function)));
        }
    }
    return NULL;
}

hp_error *hp_check_labels(hp_diff *diff) {
    check_stored_labels(diff);
    HP_EACH (pair, &diff->pairs) {
        check_site_tables(diff, &(*pair)->before);
        check_site_tables(diff, &(*pair)->after);
        HP_TRY(check_computed_gotos(diff, &(*pair)->before));
    }
    return NULL;
}
