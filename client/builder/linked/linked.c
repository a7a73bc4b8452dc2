/* Runs the steps of the recovery in order. */
#include "client/builder/linked/linked.h"

#include <gelf.h>
#include <inttypes.h>
#include <string.h>

hp_piece *hp_piece_before(const hp_piece_index *index, uint64_t address) {
    size_t rank = HP_RANK(index, address);
    return rank ? index->items[rank - 1].piece : NULL;
}

hp_piece *hp_piece_at(const hp_piece_index *index, uint64_t address) {
    hp_piece *piece = hp_piece_before(index, address);
    return piece && address < piece->range.end ? piece : NULL;
}

void hp_obstruct(hp_piece *piece, const char *obstacle) {
    piece->obstacle = piece->obstacle ? piece->obstacle : obstacle;
}

void hp_aim_edge(hp_edge *edge, hp_piece *to, uint64_t address, int64_t bias) {
    edge->symbol = &to->start;
    edge->atom = &to->atom;
    edge->within = edge->addend = (int64_t)(address - to->range.start - (uint64_t)bias);
    to->users++;
}

hp_error *hp_new_part(hp_linked *linked, const hp_piece *user, const char *section, hp_range range,
                      const uint8_t *bytes, hp_piece **part) {
    hp_piece *piece = NULL;
    HP_NEW(linked->arena, piece, 1);
    if (bytes) {
        HP_NEW(linked->arena, piece->bytes, hp_size(range));
        memcpy(piece->bytes, bytes, hp_size(range));
    }
    piece->range = range;
    piece->source = user->source;
    piece->section = (hp_unit_section){
        section,
        {.sh_flags = SHF_ALLOC, .sh_size = hp_size(range), .sh_addralign = sizeof(uint64_t)},
        .bytes = piece->bytes};
    piece->atom = (hp_atom){
        {0, hp_size(range)}, user->atom.unit, &piece->section, .name = "", .is_part = true};
    piece->start = (hp_unit_symbol){"", 1, .atom = &piece->atom};
    HP_PUSH(linked->arena, &user->atom.unit->atoms, &piece->atom);
    *part = piece;
    return NULL;
}

static hp_error *scan_function(hp_linked *linked, hp_surroundings around, hp_piece *function) {
    const hp_code_scan *scan = &function->scan;
    around.landings = function->landings;
    HP_TRY(hp_scan_code(linked->arena, linked->decoder, &around, function->section.bytes,
                        function->range, &function->scan));
    if (scan->code)
        function->section.bytes = scan->code;
    if (scan->unfollowed)
        hp_obstruct(function, hp_format(linked->arena,
                                        "it forms an address in steps, and the one at offset "
                                        "0x%" PRIx64 " cannot be paired with the rest",
                                        scan->unfollowed - function->range.start));
    if (scan->strange_jump)
        hp_obstruct(function, "it jumps by a table of distances whose meaning is not certain");
    if (HP_SITES_HAVE_PARTS && function->atom.is_part && strstr(function->atom.name, ".cold"))
        hp_obstruct(function, "it has a cold part, which may complete addresses that the rest has "
                              "begun");
    if (scan->undecodable)
        hp_obstruct(function,
                    hp_format(linked->arena, "its bytes at offset 0x%" PRIx64 " are no instruction",
                              scan->undecodable - function->range.start));
    /* A compiler leaves a function open only where it cannot get to. */
    if (scan->runs_off_end && !function->debug)
        hp_obstruct(function, "it runs on into the code that follows it");
    /* A function without a size was taken to include the padding after it. */
    if (!scan->undecodable && !function->debug && scan->end > function->range.start) {
        function->range.end = scan->end;
        function->atom.range = hp_span(HP_CODE_START, hp_size(function->range));
        HP_EACH (symbol, &function->atom.symbols)
            (*symbol)->size = hp_size(
                hp_intersect(hp_span((*symbol)->value, (*symbol)->size), function->atom.range));
    }
    return HP_SITES_HAVE_PARTS ? hp_sort_out_offsets(linked, function) : NULL;
}

hp_error *hp_recover(hp_arena *arena, hp_decoder *decoder, hp_rebuild *file, const hp_image *debug,
                     hp_linked *linked) {
    GElf_Ehdr header;
    *linked = (hp_linked){arena, decoder, .file = file};
    if (!gelf_getehdr(file->image->elf, &header) || header.e_type != ET_DYN)
        return hp_refuse("it is not position-independent, so the addresses in its code cannot be "
                         "told from numbers; only a diff to C or C++ without -flto can patch it");
    HP_TRY(hp_read_regions(linked));
    HP_TRY(hp_read_debug_index(arena, debug, &file->symtab, &linked->debug));
    HP_TRY(hp_find_named_pieces(linked));
    if (HP_SITES_HAVE_PARTS)
        HP_TRY(hp_find_landings(linked));
    hp_surroundings around = hp_surroundings_in(file->image);
    HP_EACH (one, &linked->named)
        if (one->piece->atom.kind == HP_ATOM_CODE)
            HP_TRY(scan_function(linked, around, one->piece));
    HP_TRY(hp_find_anchors(linked));
    HP_TRY(hp_recover_frames(linked));
    HP_TRY(hp_connect_pieces(linked));
    hp_find_listed_places(linked);
    HP_EACH (source, &linked->sources)
        (*source)->unit.is_linked = true;
    return hp_arena_check(arena);
}
