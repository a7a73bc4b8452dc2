/* Which of the types that an update changes a function may use. Only the sources that hold changes
 * are read, and only what differs is kept. */
#include "client/builder/from_binaries/update.h"

#include <search.h>
#include <string.h>

static hp_error *copy_layout(hp_arena *arena, const hp_layout **layout) {
    hp_layout *copy = NULL;
    HP_NEW(arena, copy, 1);
    *copy = (hp_layout){hp_format(arena, "%s", (*layout)->name), .size = (*layout)->size,
                        .kind = (*layout)->kind};
    HP_EACH (member, &(*layout)->members)
        HP_PUSH(arena, &copy->members,
                (hp_type_member){hp_format(arena, "%s", member->name), "", member->offset,
                                 member->size});
    *layout = copy;
    return NULL;
}

static hp_error *compare_types(hp_update *update, const hp_source_file *old,
                               const hp_source_file *new, hp_changed_types *types) {
    HP_SCRATCH(scratch);
    hp_summary unused = {0};
    hp_diff diff = {&scratch, .summary = &unused};
    hp_unit_pair units = {0};
    if (!old || !new || !old->die.addr || !new->die.addr)
        return NULL;
    HP_TRY(hp_read_linked_declarations(&scratch, &old->die, &units.before.declarations));
    HP_TRY(hp_read_linked_declarations(&scratch, &new->die, &units.after.declarations));
    HP_TRY(hp_compare_layouts(&diff, &units));
    HP_EACH (type, &diff.changed_types) {
        type->text = hp_format(update->arena, "%s", type->text);
        HP_TRY(copy_layout(update->arena, &type->old));
        HP_TRY(copy_layout(update->arena, &type->new));
        HP_PUSH(update->arena, types, *type);
    }
    return hp_arena_check(&scratch);
}

typedef struct {
    hp_arena *arena;
    const hp_debug_index *index;
    hp_source_pairs pairs;
} inlined_sources;

static hp_error *note_inlined(Dwarf_Die *die, void *context) {
    inlined_sources *found = context;
    const hp_source_file *source =
        dwarf_tag(die) == DW_TAG_inlined_subroutine ? hp_source_of(found->index, die) : NULL;
    HP_EACH (known, &found->pairs)
        source = source && *known == source->pair ? NULL : source;
    if (source)
        HP_PUSH(found->arena, &found->pairs, source->pair);
    return NULL;
}

static hp_error *walk_entry(const hp_piece *piece, hp_die_visitor *visit, void *context) {
    bool is_complete = true;
    if (piece->debug)
        HP_TRY(hp_walk_dies(&piece->debug->die, visit, context, &is_complete));
    return is_complete ? NULL
                       : hp_refuse("the debug information of %s is damaged", piece->atom.name);
}

hp_error *hp_changed_types_near(hp_update *update, const hp_piece *piece, hp_changed_types *types) {
    HP_SCRATCH(scratch);
    inlined_sources near = {&scratch, .index = &update->new.debug};
    const hp_piece *twin = piece->atom.twin ? hp_piece_of(piece->atom.twin) : NULL;
    HP_PUSH(&scratch, &near.pairs, piece->source->pair);
    HP_TRY(walk_entry(piece, note_inlined, &near));
    HP_EACH (each, &near.pairs) {
        hp_source_pair *pair = *each;
        if (!pair->has_compared_types)
            HP_TRY(compare_types(update, pair->old, pair->new, &pair->changed_types));
        pair->has_compared_types = true;
        HP_EACH (type, &pair->changed_types)
            HP_PUSH(update->arena, types, *type);
    }
    return twin && twin->source->pair != piece->source->pair
               ? compare_types(update, twin->source, piece->source, types)
               : NULL;
}

/* The types that can be reached from a function's variables, through members and pointers. */
typedef struct {
    hp_arena *arena;
    void *seen; /* a tree of the entries' addresses */
    hp_dies queue;
    hp_strings names;
} type_search;

static int compare_addresses(const void *a, const void *b) {
    return hp_compare((uintptr_t)a, (uintptr_t)b);
}

static void keep_node(void *node) {
    (void)node;
}

static void free_tree(void *search) {
    tdestroy(((type_search *)search)->seen, keep_node);
}

static hp_error *note_type(Dwarf_Die *holder, void *context) {
    type_search *search = context;
    Dwarf_Attribute attribute;
    Dwarf_Die type;
    if (!dwarf_formref_die(dwarf_attr_integrate(holder, DW_AT_type, &attribute), &type) ||
        tfind(type.addr, &search->seen, compare_addresses))
        return NULL;
    if (!tsearch(type.addr, &search->seen, compare_addresses))
        return hp_out_of_memory();
    HP_PUSH(search->arena, &search->queue, type);
    return NULL;
}

static hp_error *note_type_and_members(type_search *search, Dwarf_Die die) {
    Dwarf_Die child;
    HP_TRY(note_type(&die, search));
    for (int status = dwarf_child(&die, &child); status == 0;
         status = dwarf_siblingof(&child, &child))
        HP_TRY(note_type(&child, search));
    return NULL;
}

static hp_error *find_reachable(hp_update *update, const hp_atom *whole, type_search *search) {
    hp_pieces parts = {0};
    size_t next = search->queue.count;
    HP_TRY(walk_entry(hp_piece_of(whole), note_type, search));
    HP_TRY(hp_list_parts(update, search->arena, whole, &parts));
    HP_EACH (part, &parts)
        HP_EACH (edge, &(*part)->atom.edges)
            if (edge->atom && hp_piece_of(edge->atom)->debug)
                HP_TRY(note_type_and_members(search, hp_piece_of(edge->atom)->debug->die));
    for (; next < search->queue.count; next++) {
        const char *name = dwarf_diename(&search->queue.items[next]);
        if (name)
            HP_PUSH(search->arena, &search->names, name);
        HP_TRY(note_type_and_members(search, search->queue.items[next]));
    }
    return NULL;
}

/* A layout's name is a keyword, any scopes, and then the name of its entry. */
static bool is_reachable(const type_search *search, const hp_layout *layout) {
    if (layout->kind != HP_RECORD || strstr(layout->name, "unnamed"))
        return true;
    for (const char *at = layout->name; (at = strpbrk(at, " :")); at++)
        if (hp_is_among(&search->names, at + 1))
            return true;
    return false;
}

static hp_error *list_numbers(hp_update *update, hp_arena *arena, const hp_atom *function,
                              hp_addresses *numbers) {
    hp_pieces parts = {0};
    HP_TRY(hp_list_parts(update, arena, function, &parts));
    HP_EACH (part, &parts) {
        const hp_atom *code = &(*part)->atom;
        hp_instruction one;
        for (uint64_t at = code->range.start;
             code->kind == HP_ATOM_CODE && at < code->range.end &&
             hp_decode(update->diff.decoder, code->section->bytes + at, code->range.end - at, at,
                       &one);
             at += one.size) {
            if (one.has_base && !one.uses_stack)
                HP_PUSH(arena, numbers, (uint64_t)one.displacement.value);
            if (one.immediate.size)
                HP_PUSH(arena, numbers, (uint64_t)one.immediate.value);
        }
    }
    HP_SORT(numbers, hp_compare_starts);
    return NULL;
}

static size_t occurrences(const hp_addresses *numbers, uint64_t number) {
    return HP_RANK(numbers, number) - (number ? HP_RANK(numbers, number - 1) : 0);
}

/* A cast or sizeof leaves no variable of the type. It shows as a member's old offset giving way to
 * its new one, or the old size to the new, or as the offset of a new member. */
static bool shows_in_code(const hp_changed_type *type, const hp_addresses *old,
                          const hp_addresses *new) {
    if (type->old->size != type->new->size &&
        occurrences(new, type->new->size) > occurrences(old, type->new->size))
        return true;
    HP_EACH (member, &type->new->members) {
        bool is_same = false;
        HP_EACH (was, &type->old->members)
            is_same |= strcmp(was->name, member->name) == 0 && was->offset == member->offset &&
                       was->size == member->size;
        if (!is_same && occurrences(new, member->offset / 8) > occurrences(old, member->offset / 8))
            return true;
    }
    return false;
}

hp_error *hp_keep_used_types(hp_update *update, hp_piece *piece, hp_changed_types *types) {
    HP_SCRATCH(scratch);
    type_search *search = NULL;
    hp_addresses old = {0};
    hp_addresses new = {0};
    size_t kept = 0;
    if (!types->count || !piece->debug)
        return NULL;
    HP_NEW(&scratch, search, 1);
    search->arena = &scratch;
    HP_TRY(hp_defer(&scratch, free_tree, search));
    HP_TRY(find_reachable(update, &piece->atom, search));
    HP_TRY(list_numbers(update, &scratch, &piece->atom, &new));
    if (piece->atom.twin) {
        HP_TRY(find_reachable(update, piece->atom.twin, search));
        HP_TRY(list_numbers(update, &scratch, piece->atom.twin, &old));
    }
    HP_SORT(&search->names, hp_compare_texts);
    HP_EACH (type, types)
        if (is_reachable(search, type->old) || is_reachable(search, type->new) ||
            shows_in_code(type, &old, &new))
            types->items[kept++] = *type;
    types->count = kept;
    return NULL;
}

/* Code has the offsets of its module's thread-local variables built in, where they cannot be told
 * from other numbers. So all of them must stay as they are. */
const char *hp_thread_locals_difference(hp_update *update) {
    hp_arena *arena = update->arena;
    const Elf64_Phdr *old = hp_image_segment(update->old.file->image, PT_TLS);
    const Elf64_Phdr *new = hp_image_segment(update->new.file->image, PT_TLS);
    HP_EACH (one, &update->new.thread_locals)
        if (!one->piece->atom.is_running)
            return hp_format(arena,
                             "%s is new thread-local data, which running threads have no room for",
                             hp_atom_label(arena, &one->piece->atom));
    HP_EACH (one, &update->new.thread_locals)
        if (one->piece->atom.own_address != one->address)
            return hp_format(arena, "the thread-local variable %s moves within its block",
                             hp_atom_label(arena, &one->piece->atom));
    if (new && (!old || old->p_memsz != new->p_memsz || old->p_align != new->p_align))
        return "the block of thread-local variables changes its size or alignment";
    return NULL;
}
