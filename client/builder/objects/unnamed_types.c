#include "client/builder/objects/unnamed_types.h"

/* Entries that are searched for one symbol. A type that is not found is matched with caution. */
enum {
    MAX_VISITED = 200
};

bool hp_is_unnamed_type(Dwarf_Die *type, Dwarf_Die *parent) {
    int tag = dwarf_tag(type);
    Dwarf_Die child;
    if ((tag != DW_TAG_structure_type && tag != DW_TAG_class_type) || dwarf_diename(type) ||
        dwarf_hasattr(type, DW_AT_linkage_name))
        return false;
    if (tag == DW_TAG_class_type || dwarf_tag(parent) == DW_TAG_subprogram ||
        dwarf_tag(parent) == DW_TAG_lexical_block)
        return true;
    EACH_CHILD(child, type) {
        if (dwarf_tag(&child) == DW_TAG_subprogram)
            return true;
    }
    return false;
}

static hp_error *enqueue(hp_arena *arena, hp_addresses *queue, uint64_t offset) {
    HP_EACH (known, queue)
        if (*known == offset)
            return NULL;
    if (offset && queue->count < MAX_VISITED)
        HP_PUSH(arena, queue, offset);
    return NULL;
}

static uint64_t referent_of(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Die other;
    return dwarf_formref_die(dwarf_attr(die, name, &attribute), &other) ? dwarf_dieoffset(&other)
                                                                        : 0;
}

/* Queues what a mangled name would spell out: the entry's scope, arguments and parameters. gcc
 * omits the arguments of a partial specialisation, so base classes are searched too. */
static hp_error *enqueue_related(hp_arena *arena, const hp_die_tree *tree, Dwarf_Die *die,
                                 hp_addresses *queue) {
    int tag = dwarf_tag(die);
    size_t rank = HP_RANK(&tree->parents, dwarf_dieoffset(die));
    Dwarf_Die child;
    if (tag == DW_TAG_compile_unit || tag == DW_TAG_namespace || !rank)
        return NULL;
    HP_TRY(enqueue(arena, queue, tree->parents.items[rank - 1].parent));
    HP_TRY(enqueue(arena, queue, referent_of(die, DW_AT_abstract_origin)));
    HP_TRY(enqueue(arena, queue, referent_of(die, DW_AT_specification)));
    if (tag != DW_TAG_subprogram && tag != DW_TAG_variable)
        HP_TRY(enqueue(arena, queue, referent_of(die, DW_AT_type)));
    EACH_CHILD(child, die) {
        tag = dwarf_tag(&child);
        if (tag == DW_TAG_GNU_template_parameter_pack)
            HP_TRY(enqueue(arena, queue, dwarf_dieoffset(&child)));
        else if (tag == DW_TAG_template_type_parameter || tag == DW_TAG_formal_parameter ||
                 tag == DW_TAG_inheritance)
            HP_TRY(enqueue(arena, queue, referent_of(&child, DW_AT_type)));
    }
    return NULL;
}

hp_error *hp_find_unnamed_types(hp_arena *arena, const hp_die_tree *tree,
                                const hp_declarations *all, uint64_t offset,
                                hp_type_indices *found) {
    HP_SCRATCH(scratch);
    hp_addresses queue = {0};
    HP_TRY(enqueue(&scratch, &queue, offset));
    for (size_t i = 0; i < queue.count; i++) {
        size_t rank = HP_RANK(&all->unnamed_types, queue.items[i]);
        Dwarf_Die die;
        if (rank && all->unnamed_types.items[rank - 1].offset == queue.items[i])
            HP_PUSH(arena, found, rank - 1);
        else if (dwarf_offdie(tree->dwarf, queue.items[i], &die))
            HP_TRY(enqueue_related(&scratch, tree, &die, &queue));
    }
    return NULL;
}
