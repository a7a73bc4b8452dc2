/* Finds an atom of the first build in the rebuilt target, and checks that it is what runs there.
 * The atom comes from a second compilation, with a section for each function. */
#include "client/builder/compare/diff.h"

#include "arch/compiled.h"

#include <string.h>

typedef struct {
    const uint8_t *bytes;
    uint64_t at, end;
    hp_instruction next;
    const hp_image *image; /* of linked code, or NULL */
    uint64_t address;      /* of `bytes` in it */
} instruction_stream;

/* Puts back an instruction that the linker has replaced with a jump to it. */
static void undo_move(hp_decoder *decoder, instruction_stream *code) {
    hp_instruction *jump = &code->next;
    uint64_t there = code->address + jump->target;
    size_t available = 0;
    const uint8_t *bytes = code->image && jump->flow == HP_FLOW_JUMP && jump->target >= code->end
                               ? hp_image_bytes(code->image, there, &available)
                               : NULL;
    if (bytes && hp_next_address(jump) < code->end &&
        hp_is_moved_instruction(bytes, available, there, code->address + hp_next_address(jump)))
        hp_decode(decoder, bytes, available, code->at, jump);
}

/* Decodes the next instruction that both compilations must have. No-ops depend on where the code
 * lies. Jumps differ too: at -O0 gcc keeps one for each goto that has a source location of its own,
 * and preprocessing gives the gotos within a macro such locations. */
static bool advance(hp_decoder *decoder, instruction_stream *code) {
    for (; code->at < code->end &&
           hp_decode(decoder, code->bytes + code->at, code->end - code->at, code->at, &code->next);
         code->at += code->next.size) {
        undo_move(decoder, code);
        if (!code->next.is_nop && code->next.flow != HP_FLOW_JUMP &&
            code->next.flow != HP_FLOW_INDIRECT_JUMP)
            return true;
    }
    return false;
}

static const hp_edge *edge_within(const hp_edges *edges, const hp_instruction *instruction) {
    size_t rank = HP_RANK(edges, hp_next_address(instruction) - 1);
    return rank && edges->items[rank - 1].offset >= instruction->address ? &edges->items[rank - 1]
                                                                         : NULL;
}

static bool is_same_instruction(const hp_instruction *own, const hp_instruction *linked) {
    hp_operand_pairs operands;
    bool same = hp_differ_in_addresses_only(own, linked, &operands);
    for (size_t i = 0; same && i < operands.count; i++)
        same = operands.items[i].is_relative || operands.items[i].first == operands.items[i].second;
    return same;
}

/* Passes over at most `spare` instructions, until one is like `wanted`. */
static bool advance_to(hp_decoder *decoder, instruction_stream *linked,
                       const hp_instruction *wanted, size_t *spare) {
    for (; advance(decoder, linked); linked->at += linked->next.size, --*spare)
        if (!*spare || (wanted && (wanted->flow == HP_FLOW_BRANCH
                                       ? linked->next.flow == wanted->flow
                                       : is_same_instruction(wanted, &linked->next))))
            return true;
    return false;
}

/* Whether the linked code can have come from the atom's. Its branches may be shorter, and the
 * linker may have rewritten any instruction that has a relocation. */
static bool is_linked_as(hp_decoder *decoder, const hp_edges *edges, instruction_stream own,
                         instruction_stream linked) {
    bool is_joined_to_previous = false;
    size_t rewritten = 0; /* instructions that may have become anything, or nothing */
    for (; advance(decoder, &own); own.at += own.next.size) {
        const hp_instruction *one = &own.next;
        const hp_edge *edge = edge_within(edges, one);
        hp_relaxation relaxation = edge ? hp_relaxation_of(edge->type) : HP_RELAXES_ALONE;
        bool is_branch = one->flow == HP_FLOW_BRANCH;
        rewritten += relaxation == HP_RELAXES_TO_ANYTHING;
        if (relaxation == HP_RELAXES_TO_ANYTHING)
            continue;
        bool has_next = is_joined_to_previous || advance_to(decoder, &linked, one, &rewritten);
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
    return own.at < own.end || !advance_to(decoder, &linked, NULL, &rewritten);
}

static const hp_unit_symbol *function_called(const hp_unit *unit, const char *name) {
    HP_EACH (symbol, &unit->symbols)
        if (symbol->type == STT_FUNC && symbol->section && strcmp(symbol->name, name) == 0)
            return symbol;
    return NULL;
}

static bool has_same_code(const hp_diff *diff, const hp_unit *unit, const hp_unit_symbol *symbol,
                          const hp_symbol *linked) {
    const hp_image *image = diff->before->image;
    size_t available = 0;
    const uint8_t *bytes = hp_image_bytes(image, linked->address, &available);
    if (unit->as_built) {
        unit = unit->as_built;
        symbol = function_called(unit, symbol->name);
    }
    const hp_unit_section *section = symbol ? &unit->sections.items[symbol->section] : NULL;
    return bytes && section && section->bytes &&
           symbol->value + symbol->size <= section->header.sh_size &&
           is_linked_as(diff->decoder, &section->edges,
                        (instruction_stream){section->bytes, symbol->value,
                                             .end = symbol->value + symbol->size},
                        (instruction_stream){bytes, 0, hp_min(linked->size, available),
                                             .image = image, .address = linked->address});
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
            bool is_same = has_same_code(diff, old->unit, symbol, linked);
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
