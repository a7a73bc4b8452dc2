/* The macros of <hotpatch/patch.h> within a diff. */
#include "client/builder/compare/diff.h"

#include <hotpatch/patch.h>
#include <string.h>

bool hp_is_patch_entry(const hp_atom *atom) {
    return strcmp(atom->section->name, HOTPATCH_SECTION) == 0;
}

bool hp_is_from_our_headers(const hp_atom *atom) {
    return hp_is_patch_entry(atom) || strstr(atom->name, "hotpatch_shadow_");
}

static const hp_edge *hook_of(const hp_atom *entry) {
    HP_EACH (edge, &entry->edges)
        if (edge->offset - entry->range.start == offsetof(struct hotpatch_entry, pointer))
            return edge;
    return NULL;
}

/* The hook's code includes the functions that it has inlined. */
static bool may_write(const hp_source *source, const hp_atom *hook, const char *variable) {
    const hp_unit *unit = hook->unit;
    HP_EACH (function, &unit->declarations.functions)
        if (function->section == hook->section - unit->sections.items &&
            hp_function_may_write(source, function->name, variable))
            return true;
    return false;
}

static hp_error *note_variables(const hp_diff *diff, const hp_atom *hook) {
    HP_SCRATCH(scratch);
    hp_source source = {0};
    if (hook->unit->text_path)
        HP_TRY(hp_source_read(&scratch, hook->unit->text_path, &source));
    HP_EACH (use, &hook->edges) {
        hp_atom *variable = hp_referent(diff, use);
        if (variable && hp_atom_is_writable(variable) &&
            (!source.text || may_write(&source, hook, hp_source_name(&scratch, variable).name)))
            variable->is_set_by_hook = true;
    }
    return NULL;
}

static hp_error *add_hook(hp_diff *diff, const hp_atom *entry) {
    struct hotpatch_entry stored = {0};
    if (entry->section->bytes && hp_size(entry->range) >= sizeof stored)
        memcpy(&stored, entry->section->bytes + entry->range.start, sizeof stored);
    if (stored.operation != HOTPATCH_OP_ON_LOAD && stored.operation != HOTPATCH_OP_ON_UNLOAD)
        return hp_refuse(
            "%s uses a macro of <hotpatch/patch.h> that is for patches in C; a diff may "
            "use only HOTPATCH_ON_LOAD and HOTPATCH_ON_UNLOAD",
            entry->unit->source);
    const hp_edge *edge = hook_of(entry);
    hp_atom *function = edge ? edge->atom : NULL;
    if (!function || function->kind != HP_ATOM_CODE || function->is_running)
        return hp_refuse("a hook of %s must be a new function in the same file",
                         entry->unit->source);
    HP_PUSH(
        diff->arena, &diff->hooks,
        (hp_diff_hook){stored.operation, function, edge->within + (int64_t)function->range.start});
    return stored.operation == HOTPATCH_OP_ON_LOAD ? note_variables(diff, function) : NULL;
}

hp_error *hp_find_hooks(hp_diff *diff) {
    HP_EACH (atom, &diff->new_atoms)
        if (hp_is_patch_entry(*atom) && !(*atom)->is_running && !(*atom)->unit->is_unchanged)
            HP_TRY(add_hook(diff, *atom));
    return NULL;
}
