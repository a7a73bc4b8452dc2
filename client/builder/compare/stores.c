/* A compiler drops a static that nothing reads, along with all stores to it. A diff that removes
 * the last reader, or adds the first, therefore changes the writers too, and the variable's value
 * is wrong on the other side of the switch. */
#include "client/builder/compare/diff.h"

#include <string.h>

/* The name of a variable in its symbol: "count" in count.1, in clang's next_id.count, and in
 * _ZL5count. */
hp_variable_name hp_source_name(hp_arena *arena, const hp_atom *variable) {
    if (variable->static_local) {
        const char *name = variable->static_local->name;
        size_t length = strcspn(name, " ");
        const char *function = name + length + strlen(" in ");
        if (!*function && !has_prefix(variable->name, "_Z"))
            function = hp_format(arena, "%.*s", (int)strcspn(variable->name, "."), variable->name);
        return (hp_variable_name){hp_format(arena, "%.*s", (int)length, name),
                                  *function ? function : NULL};
    }
    const char *name = hp_format(arena, "%.*s", hp_unnumbered(variable->name, '.'), variable->name);
    const char *plain = hp_demangle(arena, name, true);
    const char *dot = strchr(name, '.');
    if (plain)
        return (hp_variable_name){strrchr(plain, ':') ? strrchr(plain, ':') + 1 : plain, NULL};
    return dot ? (hp_variable_name){dot + 1, hp_format(arena, "%.*s", (int)(dot - name), name)}
               : (hp_variable_name){name, NULL};
}

static bool is_lone_static(const hp_atom *atom) {
    return atom->kind == HP_ATOM_DATA && !atom->is_part && !atom->twin && !atom->parted_from &&
           hp_atom_is_writable(atom) && !hp_atom_is_global(atom) && !hp_is_from_our_headers(atom);
}

static bool are_same_names(hp_variable_name a, hp_variable_name b) {
    return strcmp(a.name, b.name) == 0 &&
           strcmp(a.function ? a.function : "", b.function ? b.function : "") == 0;
}

/* Whether the other build has an unmatched variable of this name; unmatched.c deals with those. */
static bool has_other_form(const hp_unit *other, const hp_atom *variable, hp_variable_name name) {
    HP_EACH (atom, &other->atoms) {
        HP_SCRATCH(scratch);
        if ((*atom)->kind == HP_ATOM_DATA && !(*atom)->is_part &&
            (!(*atom)->twin || variable->static_local) &&
            are_same_names(hp_source_name(&scratch, *atom), name))
            return true;
    }
    return false;
}

typedef struct {
    hp_arena *arena;
    const hp_unit *unit;
    hp_source source; /* read on first use */
} lazy_source;

/* Whether the other build's source declares the variable and writes it, though its object lacks it.
 */
static hp_error *is_dropped_from(lazy_source *other, const hp_atom *variable, hp_variable_name name,
                                 bool *is_dropped) {
    *is_dropped = false;
    if (!other->unit->text_path || has_other_form(other->unit, variable, name))
        return NULL;
    if (!other->source.text)
        HP_TRY(hp_source_read(other->arena, other->unit->text_path, &other->source));
    *is_dropped = hp_find_static(&other->source, name) && hp_may_be_written(&other->source, name);
    return NULL;
}

static hp_error *keep_stores(hp_diff *diff, const hp_atom *old, hp_variable_name name) {
    /* clang splits a static into its members, and would not do that to one that is marked as used.
     */
    bool is_in_vain = old->unit->is_from_clang && old->name[hp_unnumbered(old->name, '.')];
    HP_EACH (kept, &diff->needs.kept_statics)
        is_in_vain |=
            strcmp(kept->unit, old->unit->source) == 0 && are_same_names(kept->variable, name);
    if (is_in_vain) {
        hp_add_refusal(diff,
                       hp_format(diff->arena,
                                 "the diff removes the last reader of %s, so the compiler drops "
                                 "its stores, and after a "
                                 "revert it would be out of date; leave a read of it in the code",
                                 hp_atom_label(diff->arena, old)));
        return NULL;
    }
    HP_PUSH(diff->arena, &diff->needs.kept_statics, (hp_kept_static){old->unit->source, name});
    diff->must_repeat = true;
    return NULL;
}

static bool holds_pointer(hp_arena *arena, const hp_atom *variable) {
    const hp_layout *layout = hp_variable_layout(arena, variable);
    return layout && strstr(layout->members.items[0].type, "pointer");
}

static hp_error *check_last_readers(hp_diff *diff, const hp_unit_pair *pair) {
    HP_SCRATCH(scratch);
    lazy_source new = {&scratch, .unit = &pair->after};
    HP_EACH (old, &pair->before.atoms) {
        bool is_dropped = false;
        if (!is_lone_static(*old) || !(*old)->is_running)
            continue;
        hp_variable_name name = hp_source_name(diff->arena, *old);
        HP_TRY(is_dropped_from(&new, *old, name, &is_dropped));
        if (is_dropped)
            HP_TRY(keep_stores(diff, *old, name));
        else if (holds_pointer(&scratch, *old))
            APPEND(diff->arena, &diff->summary->warnings,
                   hp_format(diff->arena,
                             "the new code no longer updates %s; after a revert the old code finds "
                             "a pointer there "
                             "that may be out of date",
                             hp_atom_label(diff->arena, *old)));
    }
    return NULL;
}

static hp_error *check_first_readers(hp_diff *diff, const hp_unit_pair *pair) {
    HP_SCRATCH(scratch);
    lazy_source old = {&scratch, .unit = &pair->before};
    HP_EACH (new, &pair->after.atoms) {
        bool is_dropped = false;
        if (is_lone_static(*new) && !pair->after.is_unchanged)
            HP_TRY(is_dropped_from(&old, *new, hp_source_name(&scratch, *new), &is_dropped));
        if (is_dropped)
            hp_add_refusal(diff, hp_format(diff->arena,
                                           "the diff begins to read %s, which the running code "
                                           "writes but never reads, so the "
                                           "compiler has dropped it and its value is lost; if the "
                                           "fix may start from the initial "
                                           "value, give the variable a new name",
                                           hp_atom_label(diff->arena, *new)));
    }
    return NULL;
}

hp_error *hp_check_dropped_stores(hp_diff *diff) {
    HP_EACH (pair, &diff->pairs) {
        HP_TRY(check_last_readers(diff, *pair));
        HP_TRY(check_first_readers(diff, *pair));
    }
    return NULL;
}
