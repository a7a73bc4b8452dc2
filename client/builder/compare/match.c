/* Gives each function and variable of the second build its twin in the first. */
#include "client/builder/compare/diff.h"

#include <string.h>

/* gcc calls a nested function NAME.NUMBER. Unlike a clone, it may be a stored callback. */
static bool is_nested_function(const hp_atom *atom) {
    size_t length = hp_family_length(atom->name);
    return atom->kind == HP_ATOM_CODE && !atom->unit->is_from_clang && atom->name[length] &&
           (size_t)hp_unnumbered(atom->name, '.') == length;
}

bool hp_is_clone(const hp_atom *atom) {
    return atom->kind == HP_ATOM_CODE && !hp_atom_is_global(atom) && !is_nested_function(atom) &&
           atom->name[hp_family_length(atom->name)];
}

bool hp_is_initialiser(const hp_atom *atom) {
    return has_prefix(atom->name, "_GLOBAL__sub_I_") ||
           has_prefix(atom->name, "__cxx_global_var_init") ||
           strstr(atom->name, "__static_initialization_and_destruction");
}

int hp_unnumbered(const char *name, char separator) {
    const char *last = strrchr(name, separator);
    bool has_number = last && last > name && last[1] && !last[1 + strspn(last + 1, "0123456789")];
    return (int)(has_number ? (size_t)(last - name) : strlen(name));
}

/* The name to match an atom by, without the numbers that compilers give out anew in each build. */
static const char *key_of(hp_arena *arena, const hp_atom *atom) {
    const char *name = atom->name;
    if (hp_atom_is_global(atom))
        return name;
    if (has_prefix(name, "_GLOBAL__sub_I_"))
        return "the initialiser";
    const hp_definition *function = atom->section->function;
    if (is_nested_function(atom) && function && function->parent)
        return hp_format(arena, "%s within %s", function->name, function->parent);
    if (hp_is_clone(atom))
        return hp_format(arena, "%.*s clone", (int)hp_family_length(name), name);
    if (has_prefix(name, "_ZZ") || has_prefix(name, "_ZGVZ"))
        return atom->kind == HP_ATOM_CODE
                   ? name
                   : hp_format(arena, "%.*s", hp_unnumbered(name, '_'), name);
    if (atom->static_local) {
        hp_variable_name local = hp_source_name(arena, atom);
        return hp_format(arena, "%s in %s", local.name, local.function ? local.function : "");
    }
    /* clang's suffixes number the fields of a struct that it has split, so they are stable. */
    if ((atom->unit->is_from_clang && *name != '.') || !name[hp_unnumbered(name, '.')])
        return name;
    return hp_format(arena, "%.*s%s", hp_unnumbered(name, '.'), name, *name == '.' ? "" : ".");
}

static int compare_keys(const void *left, const void *right) {
    const hp_keyed_atom *a = left;
    const hp_keyed_atom *b = right;
    int order = strcmp(a->key, b->key);
    return order ? order : hp_compare(a->order, b->order);
}

hp_atom_index hp_with_key(const hp_atom_index *index, const char *key) {
    size_t first = 0;
    for (size_t end = index->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (strcmp(index->items[middle].key, key) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    size_t count = 0;
    while (first + count < index->count && strcmp(index->items[first + count].key, key) == 0)
        count++;
    return (hp_atom_index){count ? index->items + first : NULL, count, 0};
}

static hp_error *index_unit(hp_arena *arena, const hp_unit *unit, hp_atom_index *own,
                            hp_atom_index *globals) {
    HP_EACH (each, &unit->atoms) {
        hp_atom *atom = *each;
        uint64_t line = atom->static_local ? atom->static_local->line : 0;
        for (size_t i = 0;
             i < atom->symbols.count && !atom->is_part && !hp_is_compound_literal(atom); i++) {
            const hp_unit_symbol *symbol = atom->symbols.items[i];
            HP_PUSH(arena, own,
                    (hp_keyed_atom){i ? symbol->name : key_of(arena, atom), line << 32 | own->count,
                                    atom});
            if (symbol->is_global)
                HP_PUSH(arena, globals,
                        (hp_keyed_atom){symbol->name,
                                        (uint64_t)symbol->is_weak << 32 | globals->count, atom});
        }
    }
    HP_SORT(own, compare_keys);
    return NULL;
}

void hp_join(hp_atom *new, hp_atom *old) {
    if (new->twin || !old->is_running || old->kind != new->kind)
        return;
    new->twin = old;
    new->is_running = true;
    new->own_address = old->own_address;
    old->twin = old->twin ? old->twin : new;
}

/* Any pairing of clones is sound, since their callers are compared by it. A good one keeps the
 * patch small: the same code first, then the same name. */
static hp_error *match_clones(hp_diff *diff, const hp_atom_index *old, const hp_atom_index *new) {
    for (int pass = 0; pass < 3; pass++) {
        HP_EACH (one, new) {
            HP_EACH (other, old) {
                bool fits = pass == 2 || strcmp(one->atom->name, other->atom->name) == 0;
                if (one->atom->twin || other->atom->twin)
                    continue;
                if (pass == 0)
                    HP_TRY(hp_is_same(diff, other->atom, one->atom, HP_CLONES_BY_FAMILY, &fits));
                if (fits)
                    hp_join(one->atom, other->atom);
            }
        }
    }
    return NULL;
}

static hp_atom *only_one_on_its_line(const hp_atom_index *all, const hp_atom *like) {
    hp_atom *found = NULL;
    HP_EACH (one, all) {
        if (!like->static_local || !one->atom->static_local ||
            one->atom->static_local->line != like->static_local->line)
            continue;
        if (found)
            return NULL;
        found = one->atom;
    }
    return found;
}

/* Macros give a function many statics of one name. Their lines tell which of them are new. */
static bool match_by_line(const hp_atom_index *old, const hp_atom_index *new) {
    const hp_atom_index *fewer = old->count < new->count ? old : new;
    HP_EACH (one, fewer)
        if (!new->items[0].atom->unit->has_old_line_numbers ||
            !only_one_on_its_line(old, one->atom) || !only_one_on_its_line(new, one->atom))
            return false;
    HP_EACH (one, fewer)
        hp_join(only_one_on_its_line(new, one->atom), only_one_on_its_line(old, one->atom));
    return true;
}

/* The count of statics stays the same if the diff adds one and removes another. Then those on
 * unchanged lines may no longer have their old rank. */
static bool have_same_ranks(const hp_diff *diff, const hp_atom_index *old,
                            const hp_atom_index *new) {
    for (size_t i = 0; old->count > 1 && i < old->count; i++) {
        const hp_static_local *was = old->items[i].atom->static_local;
        const hp_static_local *is = new->items[i].atom->static_local;
        if (was && is && new->items[i].atom->unit->has_old_line_numbers && was->line != is->line &&
            !hp_line_is_removed(&diff->edits, was->file, was->line))
            return false;
    }
    return true;
}

static void match_namesakes(hp_diff *diff, const hp_atom_index *old, const hp_atom_index *new) {
    if (old->count == new->count && have_same_ranks(diff, old, new)) {
        for (size_t i = 0; i < new->count; i++)
            hp_join(new->items[i].atom, old->items[i].atom);
        return;
    }
    if (match_by_line(old, new))
        return;
    HP_EACH (one, new)
        one->atom->parted_from = old->count ? old->items[0].atom : NULL;
    HP_EACH (one, old)
        if (one->atom->is_running &&
            (hp_atom_is_writable(one->atom) ||
             (is_nested_function(one->atom) && hp_atom_is_pointed_to(one->atom))))
            hp_add_refusal(diff,
                           hp_format(diff->arena,
                                     "%s has %zu statics called %s, and then %zu%s, so none can be "
                                     "told from the others; give the new one another name",
                                     one->atom->unit->source, old->count,
                                     hp_atom_label(diff->arena, one->atom), new->count,
                                     old->count == new->count ? " in other places" : ""));
}

/* Clones come last, because comparing their code needs the twins of what they refer to. */
static hp_error *match_unit(hp_diff *diff, const hp_atom_index *all_old,
                            const hp_atom_index *all_new) {
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < all_new->count;) {
            const char *key = all_new->items[i].key;
            hp_atom_index old = hp_with_key(all_old, key);
            hp_atom_index new = hp_with_key(all_new, key);
            bool is_clone = hp_is_clone(all_new->items[i].atom);
            if (pass == 0 && !is_clone)
                match_namesakes(diff, &old, &new);
            else if (pass == 1 && is_clone)
                HP_TRY(match_clones(diff, &old, &new));
            i += new.count;
        }
    }
    return NULL;
}

/* A global may have moved to another file, or have its running copy in an unchanged one. */
static void match_global(hp_diff *diff, hp_atom *atom) {
    hp_atom_index elsewhere = hp_with_key(&diff->old_globals, atom->name);
    HP_EACH (one, &elsewhere)
        if (!atom->symbols.items[0]->is_weak || one->atom->symbols.items[0]->is_weak)
            hp_join(atom, one->atom);
    const hp_symbol *linked = atom->twin ? NULL : hp_rebuild_find(diff->before, NULL, atom->name);
    if (!linked)
        return;
    atom->is_running = true;
    atom->own_address = linked->address - (atom->symbols.items[0]->value - atom->range.start);
    /* A strong definition overrides the weak or archived one that is running. */
    atom->is_changed = !atom->symbols.items[0]->is_weak;
}

hp_error *hp_match_atoms(hp_diff *diff) {
    HP_EACH (pair, &diff->pairs) {
        hp_atom_index old = {0};
        hp_atom_index new = {0};
        HP_TRY(index_unit(diff->arena, &(*pair)->before, &old, &diff->old_globals));
        HP_TRY(index_unit(diff->arena, &(*pair)->after, &new, &diff->new_globals));
        HP_TRY(match_unit(diff, &old, &new));
    }
    HP_SORT(&diff->old_globals, compare_keys);
    HP_SORT(&diff->new_globals, compare_keys);
    HP_EACH (atom, &diff->new_atoms)
        if (!(*atom)->twin && hp_atom_is_global(*atom))
            match_global(diff, *atom);
    HP_EACH (pair, &diff->pairs)
        HP_TRY(hp_match_compound_literals(diff, *pair));
    return NULL;
}

hp_atom *hp_referent(const hp_diff *diff, const hp_edge *edge) {
    if (!edge->symbol->is_global || (edge->atom && !edge->symbol->is_weak))
        return edge->atom;
    /* Several units may hold a copy of an inline function. Prefer one that has changed. */
    hp_atom_index copies = hp_with_key(&diff->new_globals, edge->symbol->name);
    HP_EACH (copy, &copies)
        if (copy->atom->is_changed)
            return copy->atom;
    return copies.count ? copies.items[0].atom : edge->atom;
}
