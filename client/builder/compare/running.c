/* Finds an atom of the first build in the rebuilt target, and checks that it is what runs there.
 * The atom comes from a second compilation, with a section for each function. */
#include "client/builder/compare/diff.h"

#include <string.h>

typedef struct {
    const uint8_t *bytes;
    uint64_t at, end;
    hp_instruction next;
} stream;

/* Passes over no-ops, which depend on where the code lies. */
static bool advance(hp_decoder *decoder, stream *code) {
    for (; code->at < code->end &&
           hp_decode(decoder, code->bytes + code->at, code->end - code->at, code->at, &code->next);
         code->at += code->next.size)
        if (!code->next.is_nop)
            return true;
    return false;
}

static const hp_edge *edge_within(const hp_atom *atom, const hp_instruction *instruction) {
    size_t rank = HP_RANK(&atom->edges, hp_next_address(instruction) - 1);
    return rank && atom->edges.items[rank - 1].offset >= instruction->address
               ? &atom->edges.items[rank - 1]
               : NULL;
}

/* A jump may be shorter there, and a linker may rewrite what has a relocation, keeping its size. */
static bool is_linked_as(hp_decoder *decoder, const hp_atom *atom, stream own, stream linked) {
    bool is_within_sequence = false;
    while (advance(decoder, &own)) {
        const hp_instruction *one = &own.next;
        const hp_edge *edge = edge_within(atom, one);
        const hp_relocation_type *type = edge ? hp_relocation_lookup(edge->type) : NULL;
        bool is_jump = one->flow == HP_FLOW_JUMP || one->flow == HP_FLOW_BRANCH;
        if (edge && !type)
            return true;
        if (!is_within_sequence && !advance(decoder, &linked))
            return false;
        if (is_jump ? linked.next.flow != one->flow
                    : !edge && (linked.next.size != one->size ||
                                (!one->pc_relative && !one->relative.size &&
                                 memcmp(linked.next.bytes, one->bytes, one->size) != 0)))
            return false;
        is_within_sequence =
            type && (type->use == HP_USES_TLS_INDEX_GOT || type->use == HP_USES_TLS_MODULE_GOT);
        own.at += one->size;
        linked.at += is_jump ? linked.next.size : one->size;
    }
    return own.at < own.end || !advance(decoder, &linked);
}

static bool has_same_code(const hp_diff *diff, const hp_atom *atom, const hp_unit_symbol *symbol,
                          const hp_symbol *linked) {
    size_t available = 0;
    const uint8_t *bytes = hp_image_bytes(diff->before->image, linked->address, &available);
    return bytes && symbol->value + symbol->size <= atom->range.end &&
           is_linked_as(
               diff->decoder, atom,
               (stream){atom->section->bytes, symbol->value, .end = symbol->value + symbol->size},
               (stream){bytes, 0, .end = hp_min(linked->size, available)});
}

hp_error *hp_find_running(hp_diff *diff, hp_atom *old) {
    HP_EACH (each, &old->symbols) {
        const hp_unit_symbol *symbol = *each;
        const hp_symbol *linked =
            hp_rebuild_find(diff->before, symbol->is_global ? NULL : old->unit->mark, symbol->name);
        if (!linked)
            continue;
        /* Of an inline function or a template, the linker may have kept another unit's copy. */
        if (symbol->type == STT_FUNC && !(old->section->header.sh_flags & SHF_GROUP)) {
            bool is_same = has_same_code(diff, old, symbol, linked);
            if (symbol->is_weak && (!is_same || !(linked->is_weak || linked->is_local)))
                continue;
            if (!is_same)
                return hp_refuse("%s in %s does not compile to the same code a second time, as "
                                 "happens with profile-guided optimisation",
                                 hp_atom_label(diff->arena, old), old->unit->source);
        }
        old->is_running = true;
        old->own_address = linked->address - (symbol->value - old->range.start);
        break;
    }
    return NULL;
}
