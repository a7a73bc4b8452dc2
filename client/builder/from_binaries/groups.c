/* Splits the changes into groups. Two are in one group if one refers to the other, or both use the
 * same changed type or variable, or the same new or removed function. */
#include "client/builder/from_binaries/update.h"

#include <string.h>

enum {
    MAX_NAMED_MEMBERS = 3
};

/* A function or variable that differs, or a type. A piece's `group` is its node's number for now.
 */
typedef struct {
    size_t parent;
    hp_piece *piece; /* NULL for a type */
    bool is_old;
    const char *text; /* of a type: a refusal, or with `is_warning` a warning */
    const char *name;
    bool is_warning;
    size_t group;
} node;

typedef struct {
    hp_update *update;
    HP_VECTOR(node) nodes; /* numbered from 1 */
    size_t first_type;
} graph;

static size_t root_of(graph *all, size_t number) {
    node *nodes = all->nodes.items - 1;
    while (nodes[number].parent != number)
        number = nodes[number].parent = nodes[nodes[number].parent].parent;
    return number;
}

static void join(graph *all, size_t first, size_t second) {
    if (!first || !second)
        return;
    first = root_of(all, first);
    second = root_of(all, second);
    all->nodes.items[hp_max(first, second) - 1].parent = hp_min(first, second);
}

static hp_error *add_node(graph *all, node one, size_t *number) {
    *number = one.parent = all->nodes.count + 1;
    HP_PUSH(all->update->arena, &all->nodes, one);
    return NULL;
}

/* A variable may be the same, and yet unfit for the new code, as one that is read-only. */
static bool is_unfit(const hp_update *update, const hp_atom *variable) {
    HP_SCRATCH(scratch);
    hp_diff trial = update->diff;
    trial.arena = &scratch;
    trial.refusals = NULL;
    hp_judge_data(&trial, variable);
    return trial.refusals != NULL;
}

static hp_error *add_pieces(graph *all) {
    const hp_diff *diff = &all->update->diff;
    HP_EACH (each, &diff->new_atoms) {
        hp_piece *piece = hp_piece_of(*each);
        if ((*each)->is_changed || !(*each)->is_running || piece->refusal ||
            ((*each)->kind == HP_ATOM_DATA && is_unfit(all->update, *each)))
            HP_TRY(add_node(all, (node){.piece = piece}, &piece->group));
    }
    HP_EACH (each, &diff->old_atoms) {
        hp_piece *piece = hp_piece_of(*each);
        if (!(*each)->twin || (*each)->twin->twin != *each)
            HP_TRY(add_node(all, (node){.piece = piece, .is_old = true}, &piece->group));
    }
    all->first_type = all->nodes.count;
    return NULL;
}

static size_t node_of(const hp_atom *atom) {
    size_t own = hp_piece_of(atom)->group;
    return own || !atom->twin ? own : hp_piece_of(atom->twin)->group;
}

static hp_error *join_referents(graph *all, size_t number, const hp_atom *whole) {
    HP_SCRATCH(scratch);
    hp_pieces parts = {0};
    HP_TRY(hp_list_parts(all->update, &scratch, whole, &parts));
    HP_EACH (part, &parts)
        HP_EACH (edge, &(*part)->atom.edges)
            if (edge->atom)
                join(all, number, node_of(edge->atom));
    return NULL;
}

static hp_error *type_node(graph *all, const hp_changed_type *type, size_t *number) {
    for (size_t i = all->first_type; i < all->nodes.count; i++) {
        *number = i + 1;
        if (strcmp(all->nodes.items[i].text, type->text) == 0)
            return NULL;
    }
    return add_node(all,
                    (node){.text = type->text,
                           .name = type->new->name,
                           .is_warning = type->new->kind == HP_ENUMERATION},
                    number);
}

/* A changed type that nothing is seen to use is a group by itself. */
static hp_error *join_types(graph *all, hp_piece *piece) {
    hp_changed_types types = {0};
    size_t number = 0;
    HP_TRY(hp_changed_types_near(all->update, piece, &types));
    HP_EACH (type, &types)
        HP_TRY(type_node(all, type, &number));
    HP_TRY(hp_keep_used_types(all->update, piece, &types));
    HP_EACH (type, &types) {
        HP_TRY(type_node(all, type, &number));
        join(all, piece->group, number);
    }
    return NULL;
}

static bool is_variable(const node *one) {
    return one->piece->atom.kind == HP_ATOM_DATA && hp_atom_is_writable(&one->piece->atom);
}

/* A new variable may be an old one under another name, or in another file. */
static void join_successors(graph *all, const node *lost) {
    HP_SCRATCH(scratch);
    const char *name = hp_source_name(&scratch, &lost->piece->atom).name;
    for (const node *new = all->nodes.items; !new->is_old; new ++)
        if (is_variable(new) && !new->piece->atom.is_running &&
            (new->piece->source->pair == lost->piece->source->pair ||
             strcmp(hp_source_name(&scratch, &new->piece->atom).name, name) == 0))
            join(all, lost->piece->group, new->piece->group);
}

static hp_error *join_piece(graph *all, node one) {
    hp_piece *piece = one.piece;
    const hp_atom *former = piece->atom.twin ? piece->atom.twin : piece->atom.parted_from;
    if (!one.is_old)
        HP_TRY(hp_settle_addresses(all->update, piece));
    HP_TRY(join_referents(all, piece->group, &piece->atom));
    if (former && !one.is_old) {
        join(all, piece->group, node_of(former));
        HP_TRY(join_referents(all, piece->group, former));
    }
    if (one.is_old && is_variable(&one))
        join_successors(all, &one);
    return one.is_old ? NULL : join_types(all, piece);
}

/* The refusals that belong to no one change keep all of them out. */
static hp_error *join_all_if_unsafe(graph *all) {
    hp_diff *diff = &all->update->diff;
    const char *thread_locals = hp_thread_locals_difference(all->update);
    size_t number = 0;
    if (thread_locals)
        hp_add_refusal(diff, thread_locals);
    if (!diff->refusals)
        return NULL;
    for (const char *line = diff->refusals + 1; *line; line = hp_next_line(line))
        HP_TRY(
            add_node(all,
                     (node){.text = hp_format(diff->arena, "%.*s", (int)strcspn(line, "\n"), line),
                            .name = "the module"},
                     &number));
    for (size_t i = 1; i < number; i++)
        join(all, i, number);
    diff->refusals = NULL;
    diff->refusal_count = 0;
    return NULL;
}

static hp_error *name_group(hp_arena *arena, hp_change_group *group) {
    hp_strings names = {0};
    /* What is replaced comes first, then what is added, and then what is gone. */
    for (int pass = 0; pass < 3; pass++)
        HP_EACH (piece, pass < 2 ? &group->new : &group->old)
            if (pass == 2 ? !group->new.count : (*piece)->atom.is_running == !pass)
                APPEND(arena, &names, hp_atom_label(arena, &(*piece)->atom));
    for (size_t i = 0; i < hp_min(names.count, MAX_NAMED_MEMBERS); i++)
        group->name = i ? hp_format(arena, "%s, %s", group->name, names.items[i]) : names.items[i];
    if (names.count > MAX_NAMED_MEMBERS)
        group->name =
            hp_format(arena, "%s and %zu more", group->name, names.count - MAX_NAMED_MEMBERS);
    return NULL;
}

static hp_error *collect(graph *all) {
    hp_update *update = all->update;
    HP_EACH (one, &all->nodes) {
        node *root = &all->nodes.items[root_of(all, one->parent) - 1];
        if (!root->group) {
            HP_PUSH(update->arena, &update->groups, (hp_change_group){.name = one->name});
            root->group = update->groups.count;
        }
        hp_change_group *group = &update->groups.items[root->group - 1];
        if (!one->piece) {
            APPEND(update->arena, one->is_warning ? &group->warnings : &group->reasons, one->text);
            continue;
        }
        if (one->piece->refusal)
            APPEND(update->arena, &group->reasons, one->piece->refusal);
        one->piece->group = root->group;
        HP_PUSH(update->arena, one->is_old ? &group->old : &group->new, one->piece);
    }
    HP_EACH (group, &update->groups)
        HP_TRY(name_group(update->arena, group));
    return NULL;
}

hp_error *hp_find_groups(hp_update *update) {
    graph all = {.update = update};
    HP_TRY(add_pieces(&all));
    for (size_t i = 0; i < all.first_type; i++)
        HP_TRY(join_piece(&all, all.nodes.items[i]));
    HP_TRY(join_all_if_unsafe(&all));
    return collect(&all);
}
