/* Tells what the patch holds, and why. */
#include "client/builder/compare/diff.h"

#include <hotpatch/patch.h>
#include <string.h>

/* Names the functions that the diff edits. A line belongs to the last that begins before it. */
static hp_error *find_edited(const hp_diff *diff, const hp_unit *unit, hp_strings *edited) {
    HP_EACH (edit, &diff->edits.lines) {
        const hp_definition *last = NULL;
        HP_EACH (function, &unit->declarations.functions)
            if (function->line <= edit->line && function->line >= edit->earliest &&
                (!last || function->line > last->line) && strcmp(function->file, edit->file) == 0)
                last = function;
        /* One macro may define several functions on that line. */
        HP_EACH (function, &unit->declarations.functions)
            if (last && function->line == last->line && strcmp(function->file, edit->file) == 0)
                HP_PUSH(diff->arena, edited, function->name);
    }
    HP_SORT(edited, hp_compare_texts);
    return NULL;
}

static const char *inlined_among(const hp_atom *function, const hp_strings *edited) {
    const hp_unit *unit = function->unit;
    HP_EACH (inlined, &unit->declarations.functions)
        if (inlined->is_inlined && inlined->section == function->section - unit->sections.items &&
            hp_is_among(edited, inlined->name))
            return inlined->name;
    return NULL;
}

/* Instances of the C++ library's templates are only counted, since they would bury the rest. */
static bool is_support(const hp_atom *atom) {
    static const char *const starts[] = {"_ZSt",          "_ZNSt",          "_ZNKSt", "_ZZNSt",
                                         "_ZN9__gnu_cxx", "_ZNK9__gnu_cxx", "DW.ref."};
    for (size_t i = 0; i < HP_COUNT(starts) && !atom->is_redirected; i++)
        if (strncmp(atom->name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static const char *why_linked_differs(const hp_diff *diff, const hp_atom *function) {
    HP_EACH (edge, &function->edges)
        if (edge->is_call && edge->atom && edge->atom->parted_from &&
            hp_is_too_short(diff, edge->atom->parted_from))
            return hp_format(diff->arena, "it calls %s, which changes and is too short for a jump",
                             hp_atom_label(diff->arena, edge->atom));
    return "its code differs";
}

static const char *why_changed(const hp_diff *diff, const hp_atom *function,
                               const hp_strings *edited) {
    hp_arena *arena = diff->arena;
    const hp_definition *own = function->section->function;
    if (function->unit->is_linked)
        return why_linked_differs(diff, function);
    if (!function->twin || (own && hp_is_among(edited, own->name)))
        return "the diff changes it";
    const char *inlined = inlined_among(function->twin, edited);
    if (!inlined)
        inlined = inlined_among(function, edited);
    if (inlined)
        return hp_format(arena, "it inlines %s", inlined);
    HP_EACH (edge, &function->edges) {
        const hp_atom *used = edge->atom;
        if (used && used != function && used->is_carried && !used->is_part && !is_support(used))
            return hp_format(arena,
                             edge->is_call ? "it calls %s, and was compiled knowing its code"
                                           : "it uses %s",
                             hp_atom_label(arena, used));
    }
    return "it compiles differently, through a macro, a constant or a callee";
}

static const char *hook_action(const hp_diff *diff, const hp_atom *function) {
    HP_EACH (hook, &diff->hooks)
        if (hook->function == function)
            return hook->operation == HOTPATCH_OP_ON_LOAD
                       ? "a hook, which runs before the patch is applied"
                       : "a hook, which runs after it is reverted";
    return NULL;
}

static hp_error *list_atom(hp_diff *diff, const hp_atom *atom, const hp_strings *edited) {
    hp_arena *arena = diff->arena;
    hp_summary_item item = {"adds", hp_atom_label(arena, atom), "a new function"};

    if (atom->is_changed) {
        item.action = atom->is_redirected ? "replaces" : "adds";
        item.why = why_changed(diff, atom, edited);

    } else if (hook_action(diff, atom)) {
        item.why = hook_action(diff, atom);
    } else if (atom->parted_from) {
        item.why = "the patch needs a copy of its own";
    } else if (atom->kind == HP_ATOM_DATA) {
        item.why = hp_atom_is_writable(atom) ? "a new variable" : "a new constant";
    } else if (atom->is_constructor) {
        item.why = "a new constructor, which runs when the patch is loaded";
    }
    HP_PUSH(arena, &diff->summary->items, item);
    if (atom->why_inactive)
        HP_PUSH(arena, &diff->summary->warnings,
                hp_format(arena, "%s %s", item.name, atom->why_inactive));
    return NULL;
}

static hp_error *warn_of_leftovers(hp_diff *diff) {
    hp_arena *arena = diff->arena;
    HP_EACH (old, &diff->old_atoms)
        if ((*old)->kind == HP_ATOM_CODE && (*old)->is_running && !(*old)->twin &&
            !((*old)->section->header.sh_flags & SHF_GROUP) && !hp_is_coroutine_body(*old) &&
            hp_atom_is_pointed_to(*old))
            HP_PUSH(arena, &diff->summary->warnings,
                    hp_format(arena,
                              "%s is gone from the source, but pointers to it that the "
                              "process has stored still lead to the old code",
                              hp_atom_label(arena, *old)));
    HP_EACH (new, &diff->new_atoms)
        if ((*new)->is_destructor && !(*new)->is_running)
            HP_PUSH(arena, &diff->summary->warnings,
                    hp_format(arena, "%s is a new destructor, and will not run",
                              hp_atom_label(arena, *new)));
    return NULL;
}

hp_error *hp_summarise(hp_diff *diff) {
    bool has_entry = diff->exported.count > 0;
    size_t support = 0;
    HP_EACH (pair, &diff->pairs) {
        hp_strings edited = {0};
        HP_TRY(find_edited(diff, &(*pair)->before, &edited));
        /* The old debug information omits a function that was inlined without leaving code. */
        if ((*pair)->after.has_old_line_numbers)
            HP_TRY(find_edited(diff, &(*pair)->after, &edited));
        HP_TRY(strings_append(diff->arena, &diff->edited, edited.items, edited.count));
        HP_EACH (atom, &(*pair)->after.atoms) {
            has_entry |= (*atom)->is_redirected || ((*atom)->is_carried && (*atom)->is_constructor);
            if (!(*atom)->is_carried || (*atom)->is_part || hp_is_from_our_headers(*atom))
                continue;
            if (is_support(*atom))
                support++;
            else
                HP_TRY(list_atom(diff, *atom, &edited));
        }
    }
    HP_SORT(&diff->edited, hp_compare_texts);
    if (!has_entry && !diff->hooks.count)
        return hp_refuse("the diff changes no code of the target: every function that it has "
                         "compiles to what is running");
    if (support)
        HP_PUSH(diff->arena, &diff->summary->items,
                (hp_summary_item){"adds", hp_format(diff->arena, "%zu more", support),
                                  "from the C++ library's headers"});
    return warn_of_leftovers(diff);
}
