/* Finds an atom of the first build in the rebuilt target, and checks that it is what runs there.
 * The atom comes from a second compilation, with a section for each function. */
#include "client/builder/compare/diff.h"

#include "arch/compiled.h"

typedef struct {
    const uint8_t *bytes;
    uint64_t at, end;
    hp_instruction next;
} instruction_stream;

/* Decodes the next instruction that both compilations must have. No-ops depend on where the code
 * lies. Jumps differ too: at -O0 gcc keeps one for each goto that has a source location of its own,
 * and preprocessing gives the gotos within a macro such locations. */
static bool advance(hp_decoder *decoder, instruction_stream *code) {
    for (; code->at < code->end &&
           hp_decode(decoder, code->bytes + code->at, code->end - code->at, code->at, &code->next);
         code->at += code->next.size)
        if (!code->next.is_nop && code->next.flow != HP_FLOW_JUMP &&
            code->next.flow != HP_FLOW_INDIRECT_JUMP)
            return true;
    return false;
}

static const hp_edge *edge_within(const hp_atom *atom, const hp_instruction *instruction) {
    size_t rank = HP_RANK(&atom->edges, hp_next_address(instruction) - 1);
    return rank && atom->edges.items[rank - 1].offset >= instruction->address
               ? &atom->edges.items[rank - 1]
               : NULL;
}

static bool is_same_instruction(const hp_instruction *own, const hp_instruction *linked) {
    hp_operand_pairs operands;
    bool same = hp_differ_in_addresses_only(own, linked, &operands);
    for (size_t i = 0; same && i < operands.count; i++)
        same = operands.items[i].is_relative || operands.items[i].first == operands.items[i].second;
    return same;
}

/* Whether the linked code can have come from the atom's. Its branches may be shorter, and the
 * linker may have rewritten any instruction that has a relocation. */
static bool is_linked_as(hp_decoder *decoder, const hp_atom *atom, instruction_stream own,
                         instruction_stream linked) {
    bool is_joined_to_previous = false;
    for (; advance(decoder, &own); own.at += own.next.size) {
        const hp_instruction *one = &own.next;
        const hp_edge *edge = edge_within(atom, one);
        hp_relaxation relaxation = edge ? hp_relaxation_of(edge->type) : HP_RELAXES_ALONE;
        bool is_branch = one->flow == HP_FLOW_BRANCH;
        bool has_next = is_joined_to_previous || advance(decoder, &linked);
        if (relaxation == HP_RELAXES_TO_NOP &&
            !(has_next && is_same_instruction(one, &linked.next)))
            continue;
        /* The comparison ends at an unknown relocation, since the linker may have done anything. */
        if (edge && !hp_relocation_lookup(edge->type))
            return true;
        if (!has_next || (is_branch ? linked.next.flow != one->flow
                                    : !edge && !is_same_instruction(one, &linked.next)))
            return false;
        is_joined_to_previous = relaxation == HP_RELAXES_WITH_NEXT;
        linked.at += is_branch ? linked.next.size : one->size;
    }
    return own.at < own.end || !advance(decoder, &linked);
}

static bool has_same_code(const hp_diff *diff, const hp_atom *atom, const hp_unit_symbol *symbol,
                          const hp_symbol *linked) {
    size_t available = 0;
    const uint8_t *bytes = hp_image_bytes(diff->before->image, linked->address, &available);
    return bytes && symbol->value + symbol->size <= atom->range.end &&
           is_linked_as(diff->decoder, atom,
                        (instruction_stream){atom->section->bytes, symbol->value,
                                             .end = symbol->value + symbol->size},
                        (instruction_stream){bytes, 0, .end = hp_min(linked->size, available)});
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
            /* At -O0, debug information alters clang's coroutines. They then count as changed. */
            old->is_changed = !is_same;
            if (!is_same && !hp_is_coroutine_body(old))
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
