/* Compilers number lambdas, so one that a diff adds takes the symbols of another. The process holds
 * pointers to those. This matches lambdas by their place in the source, and gives the symbols of
 * the second build the names that they had in the first. */
#include "client/builder/compare/diff.h"

#include "client/builder/compare/lambda_names.h"

#include <stdlib.h>
#include <string.h>

/* A symbol that mentions lambdas. */
typedef struct {
    hp_unit_symbol *symbol;
    const hp_unit *unit;
    const char *plain; /* demangled, without a clone's suffix */
    hp_strings lambdas;
    size_t scope;                 /* 0 for a global, or the number of its pair of units */
    const hp_type_indices *types; /* those that debug information connects with it, or NULL */
} lambda_user;

typedef struct {
    HP_VECTOR(lambda_user) users;
    HP_VECTOR(lambda_user) inlined; /* functions without a symbol, which only help to find places */
    const hp_edits *edits;          /* for the second build only */
    hp_numbered_list lambdas; /* each name begins with its scope; `detail` is its hp_unnamed_type */
} build_side;

static hp_error *list_users(hp_arena *arena, hp_unit *unit, size_t scope, build_side *side) {
    HP_EACH (symbol, &unit->symbols) {
        const hp_atom *atom = symbol->atom;
        lambda_user user = {symbol, unit, .scope = symbol->is_global ? 0 : scope};
        if (atom && !atom->is_part)
            HP_TRY(hp_find_lambdas(arena, symbol->name, &user.plain, &user.lambdas));
        if (!atom || !user.lambdas.count)
            continue;
        /* Debug information describes only one of the functions that gcc has folded. */
        if (atom->static_local)
            user.types = &atom->static_local->unnamed_types;
        else if (atom->section->function && has_suffix(atom->section->name, symbol->name))
            user.types = &atom->section->function->unnamed_types;
        HP_PUSH(arena, &side->users, user);
    }
    HP_EACH (function, &unit->declarations.functions) {
        lambda_user user = {NULL, unit, .scope = scope, .types = &function->unnamed_types};
        if (function->inlined_symbol && function->unnamed_types.count)
            HP_TRY(hp_find_lambdas(arena, function->inlined_symbol, &user.plain, &user.lambdas));
        if (user.lambdas.count)
            HP_PUSH(arena, &side->inlined, user);
    }
    return NULL;
}

/* A lambda that any global symbol mentions is one and the same in all units. */
static hp_numbered *find_lambda(const build_side *side, size_t scope, const char *name) {
    HP_SCRATCH(scratch);
    for (int pass = 0; pass < 2 && side->lambdas.count; pass++) {
        const char *key = hp_format(&scratch, "%zu %s", pass ? scope : 0, name);
        hp_numbered *found = bsearch(&key, side->lambdas.items, side->lambdas.count, sizeof *found,
                                     hp_compare_texts);
        if (found)
            return found;
    }
    return NULL;
}

static hp_error *list_lambdas(hp_arena *arena, build_side *side) {
    hp_strings globals = {0};
    hp_strings names = {0};
    HP_EACH (user, &side->users)
        if (!user->scope)
            HP_TRY(strings_append(arena, &globals, user->lambdas.items, user->lambdas.count));
    HP_SORT(&globals, hp_compare_texts);
    HP_EACH (user, &side->users)
        HP_EACH (name, &user->lambdas)
            APPEND(
                arena, &names,
                hp_format(arena, "%zu %s", hp_is_among(&globals, *name) ? 0 : user->scope, *name));
    HP_SORT(&names, hp_compare_texts);
    HP_EACH (name, &names) {
        hp_numbered lambda = {*name, .file = ""};
        lambda.group = hp_without_lambda_numbers(arena, *name, &lambda.number);
        if (name == names.items || strcmp(name[-1], *name) != 0)
            HP_PUSH(arena, &side->lambdas, lambda);
    }
    return NULL;
}

static bool is_placed_as(const build_side *side, const lambda_user *user,
                         const hp_unnamed_type *type) {
    HP_EACH (name, &user->lambdas) {
        const hp_numbered *lambda = find_lambda(side, user->scope, *name);
        if (lambda && lambda->detail == type)
            return true;
    }
    return false;
}

/* Whether the user's lambda is part of `outer`, and of no other lambda within that. `outer` is one
 * of its lambdas, or NULL for its whole name. */
static bool is_directly_within(const lambda_user *user, const char *name, const char *outer) {
    HP_EACH (other, &user->lambdas)
        if ((!outer || hp_lambda_contains(outer, *other)) && hp_lambda_contains(*other, name))
            return false;
    return !outer || hp_lambda_contains(outer, name);
}

/* If a name has one lambda without a place, and one type that is not accounted for, they are the
 * same. Returns whether that was so. */
static bool place_within(const build_side *side, const lambda_user *user, const char *outer,
                         const hp_type_indices *types) {
    const hp_declarations *declarations = &user->unit->declarations;
    hp_numbered *unplaced = NULL;
    const hp_unnamed_type *unused = NULL;
    HP_EACH (name, &user->lambdas) {
        hp_numbered *lambda = find_lambda(side, user->scope, *name);
        if ((lambda && lambda->detail) || !is_directly_within(user, *name, outer))
            continue;
        if (unplaced || !lambda)
            return false;
        unplaced = lambda;
    }
    HP_EACH (index, types) {
        const hp_unnamed_type *type = &declarations->unnamed_types.items[*index];
        if (!unplaced || is_placed_as(side, user, type))
            continue;
        if (unused)
            return false;
        unused = type;
    }
    if (!unused)
        return false;
    unplaced->detail = unused;
    unplaced->file = unused->file;
    unplaced->line = unused->line;
    if (side->edits && !user->unit->has_old_line_numbers) {
        unplaced->true_line = unused->line;
        unplaced->line = hp_old_line(side->edits, unused->file, unused->line);
    }
    return true;
}

static bool is_type_of_unit(const hp_unnamed_type *type, const hp_unit *unit) {
    HP_EACH (own, &unit->declarations.unnamed_types)
        if (own == type)
            return true;
    return false;
}

/* A lambda that is inlined everywhere appears only within the names of others. */
static bool place_lambda(const build_side *side, const lambda_user *user) {
    bool has_placed = place_within(side, user, NULL, user->types);
    HP_EACH (name, &user->lambdas) {
        const hp_numbered *outer = find_lambda(side, user->scope, *name);
        const hp_unnamed_type *type = outer ? outer->detail : NULL;
        if (type && user->lambdas.count > 1 && is_type_of_unit(type, user->unit))
            has_placed |= place_within(side, user, *name, &type->scope_types);
    }
    return has_placed;
}

static hp_error *place_lambdas(hp_arena *arena, build_side *side) {
    HP_TRY(list_lambdas(arena, side));
    for (bool has_placed = true; has_placed;) {
        has_placed = false;
        HP_EACH (user, &side->users)
            has_placed |= user->types && place_lambda(side, user);
        HP_EACH (user, &side->inlined)
            has_placed |= place_lambda(side, user);
    }
    return NULL;
}

/* Lambdas of one group are matched by their order alone if the place of any is unknown. */
static hp_error *forget_unsure_places(hp_diff *diff, build_side *sides) {
    hp_strings groups = {0};
    for (build_side *side = sides; side < sides + 2; side++) {
        HP_EACH (user, &side->users) {
            bool has_lines = side == sides || user->unit->text_path;
            HP_EACH (name, &user->lambdas) {
                const hp_numbered *lambda = find_lambda(side, user->scope, *name);
                if (lambda && (!lambda->line || !has_lines))
                    APPEND(diff->arena, &groups, lambda->group);
            }
        }
    }
    HP_SORT(&groups, hp_compare_texts);
    for (build_side *side = sides; side < sides + 2; side++)
        HP_EACH (lambda, &side->lambdas)
            if (hp_is_among(&groups, lambda->group))
                *lambda = (hp_numbered){lambda->name,   lambda->group,           "", 0,
                                        lambda->number, .detail = lambda->detail};
    return NULL;
}

typedef struct {
    const build_side *side;
    size_t scope;
    bool is_old;
} lambda_scope;

/* The number that a lambda has in the first build, as far as that is known yet. */
static uint64_t old_number_of(const void *context, const char *name) {
    const lambda_scope *within = context;
    const hp_numbered *lambda = find_lambda(within->side, within->scope, name);
    if (!lambda)
        return 0;
    return within->is_old ? lambda->number : lambda->match ? lambda->match->number : UINT64_MAX;
}

/* The lists are sorted by name for look-ups, so copies of them are matched. */
static hp_error *match_once(hp_diff *diff, build_side *sides, size_t *matches) {
    hp_numbered_list copies[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        HP_EACH (lambda, &sides[i].lambdas) {
            lambda_scope within = {&sides[i], strtoul(lambda->name, NULL, 10), .is_old = i == 0};
            hp_numbered copy = *lambda;
            copy.group = hp_lambda_group(diff->arena, lambda->name, old_number_of, &within);
            copy.match = NULL;
            copy.is_ambiguous = copy.rests_on_order = false;
            HP_PUSH(diff->arena, &copies[i], copy);
        }
    }
    hp_match_places(&diff->edits, &copies[0], &copies[1]);
    *matches = 0;
    for (size_t i = 0; i < 2; i++) {
        sides[i].lambdas.count = 0;
        HP_EACH (copy, &copies[i]) {
            HP_PUSH(diff->arena, &sides[i].lambdas, *copy);
            *matches += copy->match != NULL;
        }
        HP_SORT(&sides[i].lambdas, hp_compare_texts);
    }
    return NULL;
}

/* A lambda within a lambda, or within a template that takes one, is matched a round after that. */
static hp_error *match_sides(hp_diff *diff, build_side *sides) {
    size_t known = 0;
    size_t matches = 0;
    do {
        known = matches;
        HP_TRY(match_once(diff, sides, &matches));
    } while (matches > known);
    HP_EACH (lambda, &sides[1].lambdas) {
        const hp_unnamed_type *type = lambda->detail;
        const hp_unnamed_type *old_type = lambda->match ? lambda->match->detail : NULL;
        if (type && old_type)
            HP_TRY(hp_compare_layout(diff, &old_type->layout, &type->layout));
    }
    return NULL;
}

static const char *unscoped(const hp_numbered *lambda) {
    return strchr(lambda->name, ' ') + 1;
}

/* clang does not number lambdas in the order of the source, so there only true lines can decide. */
static hp_error *ask_for_true_lines(hp_diff *diff, const build_side *side) {
    HP_EACH (user, &side->users) {
        HP_EACH (name, &user->lambdas) {
            const hp_numbered *lambda = find_lambda(side, user->scope, *name);
            if (!lambda || !lambda->rests_on_order || !user->unit->is_from_clang ||
                !user->unit->has_old_line_numbers)
                continue;
            HP_TRY(strings_add_once(diff->arena, &diff->needs.true_lines, user->unit->source));
            diff->must_repeat = true;
        }
    }
    return NULL;
}

/* A name may mention it only within another lambda's, as in a template that takes it. */
static bool mentions(const lambda_user *user, const hp_numbered *lambda) {
    size_t scope = strtoul(lambda->name, NULL, 10);
    HP_EACH (name, &user->lambdas)
        if ((!scope || scope == user->scope) &&
            (strcmp(*name, unscoped(lambda)) == 0 || hp_lambda_contains(*name, unscoped(lambda))))
            return true;
    return false;
}

static bool may_be_held(const build_side *old, const hp_numbered *lambda) {
    HP_EACH (user, &old->users) {
        const hp_atom *atom = user->symbol->atom;
        if (atom->is_running && mentions(user, lambda) &&
            (hp_atom_is_writable(atom) || hp_atom_is_pointed_to(atom)))
            return true;
    }
    return false;
}

static void refuse_ambiguous(hp_diff *diff, const build_side *old) {
    HP_EACH (lambda, &old->lambdas)
        if (lambda->is_ambiguous && may_be_held(old, lambda))
            hp_add_refusal(diff,
                           hp_format(diff->arena,
                                     "the process may hold %s, and the diff changes the number "
                                     "or order of the lambdas in that place, so it cannot be "
                                     "told from the others; put an unchanged line between them",
                                     unscoped(lambda)));
}

typedef struct {
    const char *key;
    const char *name; /* without a clone's suffix */
} old_symbol;

typedef HP_VECTOR(old_symbol) old_symbols;

static const char *family_of(hp_arena *arena, const char *name) {
    return hp_format(arena, "%.*s", (int)hp_family_length(name), name);
}

/* An unmatched lambda from an unchanged line keeps its name: the process may have it from a unit
 * that has not changed. */
static hp_error *rename_user(hp_diff *diff, const build_side *sides, const old_symbols *known,
                             const lambda_user *user) {
    hp_arena *arena = diff->arena;
    hp_unit_symbol *symbol = user->symbol;
    hp_strings old_names = {0};
    bool is_new = false;
    bool is_renumbered = false;
    HP_EACH (name, &user->lambdas) {
        const hp_numbered *lambda = find_lambda(&sides[1], user->scope, *name);
        HP_ASSERT(lambda);
        APPEND(arena, &old_names, lambda->match ? unscoped(lambda->match) : *name);
        is_renumbered |= lambda->match && strcmp(unscoped(lambda->match), *name) != 0;
        is_new |= !lambda->match && (find_lambda(&sides[0], user->scope, *name) ||
                                     hp_line_is_added(&diff->edits, lambda->file, lambda->line));
    }
    if (!is_new && !is_renumbered)
        return NULL;
    const char *key = hp_lambda_key(arena, symbol->name, user->plain, &user->lambdas, &old_names);
    const old_symbol *old = is_new || !known->count ? NULL
                                                    : bsearch(&key, known->items, known->count,
                                                              sizeof *old, hp_compare_texts);
    symbol->is_renumbered = old != NULL;
    symbol->name =
        hp_format(arena, "%s%s%s", old ? old->name : family_of(arena, symbol->name),
                  old ? "" : HP_NEW_NAME_SUFFIX, symbol->name + hp_family_length(symbol->name));
    symbol->atom->name = symbol->atom->symbols.count ? symbol->atom->symbols.items[0]->name : "";
    return NULL;
}

static const char *unnumbered_name(hp_arena *arena, const char *symbol) {
    uint64_t unused = 0;
    const char *plain = hp_demangle(arena, symbol, true);
    return plain ? hp_without_lambda_numbers(arena, plain, &unused) : symbol;
}

void hp_drop_lambda_aliases(hp_unit *unit) {
    HP_EACH (symbol, &unit->symbols) {
        HP_SCRATCH(scratch);
        const hp_unit_section *section = &unit->sections.items[symbol->section];
        const char *owner = symbol->section ? strstr(section->name, "._Z") : NULL;
        if (!owner || !symbol->is_weak || !(section->header.sh_flags & SHF_GROUP) ||
            !strstr(symbol->name, "Ul"))
            continue;
        const char *own = hp_demangle(&scratch, symbol->name, true);
        const char *owners = hp_demangle(&scratch, owner + 1, true);
        if (own && owners && strcmp(own, owners) != 0 &&
            strcmp(unnumbered_name(&scratch, symbol->name), unnumbered_name(&scratch, owner + 1)) ==
                0)
            *symbol = (hp_unit_symbol){.name = ""};
    }
}

hp_error *hp_match_lambdas(hp_diff *diff) {
    hp_arena *arena = diff->arena;
    build_side sides[2] = {[1].edits = &diff->edits};
    old_symbols known = {0};
    for (size_t i = 0; i < diff->pairs.count; i++) {
        HP_TRY(list_users(arena, &diff->pairs.items[i]->before, i + 1, &sides[0]));
        HP_TRY(list_users(arena, &diff->pairs.items[i]->after, i + 1, &sides[1]));
    }
    HP_TRY(place_lambdas(arena, &sides[0]));
    HP_TRY(place_lambdas(arena, &sides[1]));
    HP_TRY(forget_unsure_places(diff, sides));
    HP_TRY(match_sides(diff, sides));
    HP_TRY(ask_for_true_lines(diff, &sides[1]));
    refuse_ambiguous(diff, &sides[0]);
    HP_EACH (user, &sides[0].users)
        HP_PUSH(arena, &known,
                (old_symbol){hp_lambda_key(arena, user->symbol->name, user->plain, &user->lambdas,
                                           &user->lambdas),
                             family_of(arena, user->symbol->name)});
    HP_SORT(&known, hp_compare_texts);
    HP_EACH (user, &sides[1].users)
        HP_TRY(rename_user(diff, sides, &known, user));
    return NULL;
}
