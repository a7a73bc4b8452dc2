/* Variables whose size or initial value the diff changes. The process keeps its own, unless it is a
 * constant table to which nothing can hold a pointer: then the patch brings a new one. */
#include "client/builder/compare/diff.h"

#include <string.h>

static const hp_layout *layout_named(hp_arena *arena, const hp_unit *unit, const char *name) {
    const char *wanted = hp_format(arena, "the variable %s", name);
    HP_EACH (layout, &unit->declarations.layouts)
        if (layout->kind == HP_VARIABLE && strcmp(layout->name, wanted) == 0)
            return layout;
    return NULL;
}

const hp_layout *hp_variable_layout(hp_arena *arena, const hp_atom *variable) {
    const hp_layout *layout = layout_named(arena, variable->unit, hp_atom_label(arena, variable));
    if (variable->static_local)
        return layout_named(arena, variable->unit, variable->static_local->name);
    /* gcc describes a namespace's variable outside that namespace. */
    return layout ? layout
                  : layout_named(arena, variable->unit, hp_source_name(arena, variable).name);
}

static bool is_called(const hp_atom *variable, const char *name) {
    HP_SCRATCH(scratch);
    return strcmp(variable->name, name) == 0 ||
           strcmp(hp_atom_label(&scratch, variable), name) == 0 ||
           strcmp(hp_source_name(&scratch, variable).name, name) == 0;
}

bool hp_may_keep_old_value(const hp_diff *diff, const hp_atom *new) {
    HP_EACH (name, &diff->keep_data)
        if (is_called(new, *name))
            return true;
    return hp_size(new->twin->range) == hp_size(new->range) && new->is_set_by_hook;
}

static hp_error *list_array_members(hp_arena *arena, const hp_unit *unit, hp_strings *names) {
    HP_EACH (layout, &unit->declarations.layouts)
        HP_EACH (member, &layout->members)
            if (has_prefix(member->type, "array"))
                APPEND(arena, names,
                       strrchr(member->name, '.') ? strrchr(member->name, '.') + 1 : member->name);
    HP_SORT(names, hp_compare_texts);
    return NULL;
}

static bool mentions(const hp_unit *unit, const hp_atom *table) {
    if (unit == table->unit || unit == table->twin->unit)
        return true;
    HP_EACH (symbol, &unit->symbols)
        if (symbol->is_global && hp_atom_is_global(table) && strcmp(symbol->name, table->name) == 0)
            return true;
    return false;
}

/* Sets `obstacle` if this unit may keep a pointer into the table. */
static hp_error *check_uses(hp_diff *diff, const hp_unit *unit, const hp_atom *table,
                            const char *stored_as, const char **obstacle) {
    HP_SCRATCH(scratch);
    hp_source source;
    hp_table_type type = {has_prefix(stored_as, "array"),
                          .holds_objects =
                              strstr(stored_as, "record") && !has_suffix(unit->source, ".c")};
    if (*obstacle || !mentions(unit, table))
        return NULL;
    if (!unit->text_path) {
        *obstacle = "the source of its users is not at hand";
        return NULL;
    }
    for (const char *row = stored_as; (row = strstr(row, " in rows of")); row++)
        type.dimensions++;
    HP_TRY(list_array_members(&scratch, unit, &type.array_members));
    HP_TRY(hp_source_read(&scratch, unit->text_path, &source));
    const hp_token *use = hp_find_pointer_use(&source, hp_source_name(&scratch, table), &type);
    if (use)
        *obstacle =
            hp_format(diff->arena, "%s:%u may keep a pointer into it", use->file, use->line);
    return NULL;
}

hp_error *hp_is_known_by_address(const hp_atom *string, bool *is_known) {
    HP_SCRATCH(scratch);
    const hp_unit *units[] = {string->unit, string->twin->unit};
    *is_known = false;
    for (size_t i = 0; i < HP_COUNT(units) && units[i]->text_path; i++) {
        hp_source source;
        HP_TRY(hp_source_read(&scratch, units[i]->text_path, &source));
        *is_known |= hp_is_address_compared(&source, hp_source_name(&scratch, string));
    }
    return NULL;
}

hp_error *hp_check_string_length(hp_diff *diff, const hp_atom *string) {
    HP_SCRATCH(scratch);
    hp_source source;
    const hp_atom *old = string->twin;
    if (hp_size(old->range) == hp_size(string->range) || !string->unit->text_path)
        return NULL;
    HP_TRY(hp_source_read(&scratch, string->unit->text_path, &source));
    hp_variable_name name = hp_source_name(&scratch, string);
    const hp_token *use = hp_find_pointer_use(&source, name, &(hp_table_type){.dimensions = 1});
    if (use && hp_is_measured(&source, name))
        APPEND(
            diff->arena, &diff->summary->warnings,
            hp_format(diff->arena,
                      "the string %s goes from %zu to %zu bytes, and %s:%u may keep a pointer "
                      "to it; code that uses one length with the other string reads past its end",
                      name.name, (size_t)hp_size(old->range), (size_t)hp_size(string->range),
                      use->file, use->line));
    return NULL;
}

hp_error *hp_ask_for_users(hp_diff *diff, const hp_atom *global, const char **obstacle) {
    const hp_symbol *linked = hp_rebuild_find(diff->before, NULL, global->name);
    if (!linked || linked->is_exported || global->symbols.count > 1 ||
        global->symbols.items[0]->is_weak) {
        *obstacle = "other modules or files may use it";
    } else if (strings_have(&diff->needs.opaque_globals, global->name)) {
        *obstacle = "code that is not compiled from C or C++ uses it";
    } else if (!global->unit->is_linked &&
               !strings_have(&diff->needs.shared_globals, global->name)) {
        APPEND(diff->arena, &diff->needs.shared_globals, global->name);
        diff->must_repeat = true;
    }
    return NULL;
}

hp_error *hp_may_replace_table(hp_diff *diff, hp_atom *new, bool *may) {
    hp_arena *arena = diff->arena;
    const hp_atom *old = new->twin;
    const char *obstacle = NULL;
    *may = false;
    if (new->stays_in_place || hp_atom_is_writable(old) || hp_atom_is_writable(new) ||
        hp_atom_is_in_table(new))
        return NULL;
    const hp_layout *layout = hp_variable_layout(arena, new);
    if (!layout)
        return NULL;
    if (hp_atom_is_global(old) || hp_atom_is_global(new))
        HP_TRY(hp_ask_for_users(diff, new, &obstacle));
    HP_EACH (pair, &diff->pairs) {
        HP_TRY(check_uses(diff, &(*pair)->before, new, layout->members.items[0].type, &obstacle));
        HP_TRY(check_uses(diff, &(*pair)->after, new, layout->members.items[0].type, &obstacle));
    }
    const char *label = hp_atom_label(arena, new);
    new->stays_in_place = obstacle != NULL;
    *may = !obstacle;
    if (obstacle)
        APPEND(arena, &diff->advice,
               hp_format(arena,
                         "The constant %s cannot be replaced, because %s. If the fix works with "
                         "the old one, give "
                         "--keep-data %s.",
                         label, obstacle, hp_source_name(arena, new).name));
    else if (hp_size(old->range) != hp_size(new->range))
        APPEND(arena, &diff->summary->warnings,
               hp_format(arena,
                         "the table %s goes from %zu to %zu bytes; an index into it that the "
                         "process has stored "
                         "keeps its number, after a revert too",
                         label, (size_t)hp_size(old->range), (size_t)hp_size(new->range)));
    return NULL;
}

void hp_judge_data(hp_diff *diff, const hp_atom *new) {
    hp_arena *arena = diff->arena;
    const hp_atom *old = new->twin;
    const char *label = hp_atom_label(arena, new);
    const uint64_t tls = SHF_TLS;
    if (old && !new->keeps_old_value && hp_size(old->range) != hp_size(new->range))
        hp_add_refusal(diff, hp_format(arena, "the size of %s changes from %zu to %zu bytes", label,
                                       (size_t)hp_size(old->range), (size_t)hp_size(new->range)));
    else if (new->is_changed)
        hp_add_refusal(diff, hp_format(arena, "the initial value of %s changes", label));
    else if (old && (old->section->header.sh_flags ^ new->section->header.sh_flags) & tls)
        hp_add_refusal(diff, hp_format(arena, "%s becomes, or ceases to be, thread-local", label));
    else if (old && hp_atom_is_writable(new) && !hp_atom_is_writable(old))
        hp_add_refusal(diff, hp_format(arena, "%s is read-only in the process", label));
    else if (old && hp_size(new->range) <= hp_size(old->range) &&
             new->own_address % hp_atom_alignment(new) &&
             hp_atom_alignment(new) > hp_atom_alignment(old))
        hp_add_refusal(diff, hp_format(arena, "the new code needs %s aligned to %zu bytes", label,
                                       (size_t)hp_atom_alignment(new)));
}

/* New code may count on the new size. */
static void check_users_of_shorter(hp_diff *diff, const hp_atom *kept) {
    HP_EACH (user, &diff->carried)
        HP_EACH (edge, &(*user)->edges)
            if (hp_referent(diff, edge) == kept)
                hp_add_refusal(diff, hp_format(diff->arena,
                                               "%s cannot be kept: it grows, and the new %s may "
                                               "read or write past its old end",
                                               hp_atom_label(diff->arena, kept),
                                               hp_atom_label(diff->arena, (*user)->owner)));
}

hp_error *hp_check_kept_data(hp_diff *diff) {
    hp_arena *arena = diff->arena;
    HP_EACH (each, &diff->new_atoms) {
        const hp_atom *kept = *each;
        if (!kept->keeps_old_value || !kept->twin)
            continue;
        if (hp_size(kept->range) > hp_size(kept->twin->range))
            check_users_of_shorter(diff, kept);
        if (kept->is_set_by_hook && kept->unit->is_linked)
            APPEND(arena, &diff->summary->warnings,
                   hp_format(arena,
                             "%s keeps its old value unless the load hook sets it; without source, "
                             "all that shows is that the hook uses it",
                             hp_atom_label(arena, kept)));
        HP_PUSH(arena, &diff->summary->items,
                (hp_summary_item){"keeps", hp_atom_label(arena, kept),
                                  kept->is_set_by_hook ? "a load hook sets it"
                                                       : "as --keep-data says"});
    }
    HP_EACH (name, &diff->keep_data) {
        bool is_needed = false;
        HP_EACH (atom, &diff->new_atoms)
            is_needed |= (*atom)->keeps_old_value && is_called(*atom, *name);
        if (!is_needed)
            APPEND(
                arena, &diff->summary->warnings,
                hp_format(arena, "--keep-data %s names no variable that the diff changes", *name));
    }
    return NULL;
}
