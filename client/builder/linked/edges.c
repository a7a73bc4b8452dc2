/* Gives each piece an edge for each of its references, and clears the fields that held them. */
#include "client/builder/linked/linked.h"

#include <string.h>

/* A jump that stands in for a far destination. */
typedef struct {
    uint64_t target, offset;
} island;

/* A function while it is copied to its own section. */
typedef struct {
    hp_linked *linked;
    hp_piece *piece;
    hp_buffer code;
    uint64_t front; /* the room that is left before the function */
    HP_VECTOR(island) islands;
} function_copy;

static hp_error *add_edge(function_copy *copy, const hp_reference *reference, uint64_t offset) {
    hp_edge edge = {.offset = offset, .type = hp_reference_relocation(reference, HP_USES_ADDRESS)};
    HP_TRY(hp_arena_check(copy->code.arena));
    hp_clear_reference(reference, copy->code.bytes + offset);
    HP_TRY(hp_resolve_reference(copy->linked, copy->piece, reference, &edge));
    HP_PUSH(copy->linked->arena, &copy->piece->atom.edges, edge);
    return NULL;
}

static hp_error *add_island(function_copy *copy, const hp_reference *reference, uint64_t *offset) {
    HP_SCRATCH(scratch);
    hp_buffer jump = {.arena = &scratch};
    hp_detour relocation = hp_put_unlinked_jump(&jump);
    HP_TRY(hp_arena_check(&scratch));
    if (reference->target < copy->piece->range.start && copy->front >= jump.size) {
        *offset = copy->front -= jump.size;
        hp_put_at(&copy->code, *offset, jump.bytes, jump.size);
    } else {
        *offset = hp_put(&copy->code, jump.bytes, jump.size);
    }
    HP_PUSH(copy->linked->arena, &copy->islands, (island){reference->target, *offset});
    hp_reference far = {
        .target = reference->target, .kind = HP_GOES_TO, .bias = (uint8_t)-relocation.addend};
    return add_edge(copy, &far, *offset + relocation.offset);
}

/* The assembler gives a jump to a neighbour a field too short for a relocation. It now leads to a
 * long jump on the same side of the function. */
static hp_error *lengthen(function_copy *copy, const hp_reference *reference, uint64_t field) {
    uint64_t offset = UINT64_MAX;
    HP_EACH (known, &copy->islands)
        offset = known->target == reference->target ? known->offset : offset;
    if (offset == UINT64_MAX)
        HP_TRY(add_island(copy, reference, &offset));
    int64_t distance = (int64_t)(offset - (field + reference->bias));
    if (!hp_fits_signed(distance, reference->size))
        hp_obstruct(copy->piece, "a short jump to its neighbour cannot be made to reach further");
    hp_put_at(&copy->code, field, &distance, reference->size);
    return NULL;
}

static hp_error *connect_whole_references(function_copy *copy) {
    hp_piece *piece = copy->piece;
    HP_EACH (reference, &piece->scan.references) {
        uint64_t field = HP_CODE_START + (reference->field - piece->range.start);
        HP_TRY(reference->size == HP_DISTANCE_SIZE ? add_edge(copy, reference, field)
                                                   : lengthen(copy, reference, field));
    }
    if (copy->islands.count)
        HP_SORT(&piece->atom.edges, hp_compare_starts);
    return NULL;
}

static hp_error *connect_function(hp_linked *linked, hp_piece *piece) {
    function_copy copy = {linked, piece, {.arena = linked->arena}, .front = HP_CODE_START};
    hp_put(&copy.code, NULL, HP_CODE_START);
    hp_put(&copy.code, piece->section.bytes, hp_size(piece->range));
    HP_TRY(hp_arena_check(linked->arena));
    HP_TRY(HP_SITES_HAVE_PARTS ? hp_tie_references(linked, piece, copy.code.bytes)
                               : connect_whole_references(&copy));
    piece->section.bytes = piece->bytes = copy.code.bytes;
    piece->section.header.sh_size = copy.code.size;
    piece->section.header.sh_addralign = HP_CODE_START;
    return hp_arena_check(linked->arena);
}

static hp_error *connect_data(hp_linked *linked, hp_piece *piece, uint64_t address) {
    size_t count = 0;
    const hp_slot *slots = hp_slots_within(linked, hp_span(address, hp_size(piece->range)), &count);
    for (size_t i = 0; i < count; i++) {
        hp_edge edge = {.offset = piece->atom.range.start + (slots[i].address - address)};
        if (!piece->atom.section->bytes ||
            edge.offset + sizeof(uint64_t) > piece->atom.section->header.sh_size)
            hp_obstruct(piece, "a pointer lies across its end");
        HP_TRY(hp_resolve_pointer(linked, piece, &slots[i], &edge));
        HP_PUSH(linked->arena, &piece->atom.edges, edge);
    }
    return NULL;
}

static void mark_listed_functions(const hp_linked *linked, const hp_region *list) {
    size_t count = 0;
    const hp_slot *slots = hp_slots_within(linked, list->range, &count);
    for (size_t i = 0; i < count; i++) {
        Elf64_Sym symbol = {0};
        if (slots[i].symbol)
            (void)HP_TABLE_ENTRY(&linked->file->image->tables.dynsym, slots[i].symbol, &symbol);
        hp_piece *function = hp_piece_at(&linked->named, symbol.st_value + slots[i].addend);
        if (!function || function->atom.kind != HP_ATOM_CODE)
            continue;
        function->atom.is_constructor |= list->type != SHT_FINI_ARRAY;
        function->atom.is_destructor |= list->type == SHT_FINI_ARRAY;
    }
}

hp_error *hp_connect_pieces(hp_linked *linked) {
    const Elf64_Phdr *block = hp_image_segment(linked->file->image, PT_TLS);
    HP_EACH (one, &linked->named)
        HP_TRY(one->piece->atom.kind == HP_ATOM_CODE
                   ? connect_function(linked, one->piece)
                   : connect_data(linked, one->piece, one->address));
    HP_EACH (one, &linked->thread_locals)
        if (one->piece->section.bytes)
            HP_TRY(connect_data(linked, one->piece, block->p_vaddr + one->address));
    for (size_t i = 0; i < linked->unconnected.count; i++)
        HP_TRY(connect_data(linked, linked->unconnected.items[i],
                            linked->unconnected.items[i]->range.start));
    HP_EACH (one, &linked->named)
        one->piece->atom.is_part |= hp_is_table_of_labels(&one->piece->atom);
    HP_EACH (region, &linked->regions)
        if (region->type == SHT_INIT_ARRAY || region->type == SHT_FINI_ARRAY ||
            region->type == SHT_PREINIT_ARRAY)
            mark_listed_functions(linked, region);
    return NULL;
}
