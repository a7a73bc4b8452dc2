/* A patch has its own copy of each literal. Warns where code tells a string by its address, as in
 * `if (name != DEFAULT) free(name)`. */
#include "client/builder/from_binaries/update.h"

static bool is_compared(hp_decoder *decoder, const hp_atom *code, const hp_edge *edge) {
    const hp_code_scan *scan = &hp_piece_of(code)->scan;
    uint64_t at = edge->offset;
    hp_instruction taker;
    if (!hp_contains(code->range, at))
        return false;
    while (at > code->range.start && !hp_starts_instruction(scan, at - code->range.start))
        at--;
    const uint8_t *bytes = code->section->bytes + at;
    size_t size = code->range.end - at;
    return hp_decode(decoder, bytes, size, at, &taker) &&
           (edge->tie ? edge->tie->takes_address : hp_takes_address(&taker)) &&
           hp_compares_taken_address(decoder, &taker, bytes + taker.size, size - taker.size);
}

static hp_error *warn(hp_diff *diff, const hp_atom *function, const char *text) {
    return strings_add_once(
        diff->arena, &diff->summary->warnings,
        hp_format(diff->arena,
                  "%s compares a pointer with the address of a literal, \"%.*s\", and the patch "
                  "has its own copy of that; a pointer that was stored on the other side of an "
                  "apply or a revert is not equal to it",
                  hp_atom_label(diff->arena, function), (int)hp_min(strcspn(text, "\n"), 30),
                  text));
}

static const char *literal_of(const hp_edge *edge) {
    return edge->atom && edge->atom->is_part ? hp_text_of(edge->atom) : NULL;
}

/* The function that compares may stay, while one that stores the pointer is replaced. */
hp_error *hp_warn_of_sentinels(hp_update *update) {
    HP_SCRATCH(scratch);
    hp_diff *diff = &update->diff;
    hp_strings copied = {0};
    /* The padding at which a loop over an array ends looks like an empty string. */
    HP_EACH (atom, &diff->carried)
        HP_EACH (edge, &(*atom)->edges)
            if (literal_of(edge) && *literal_of(edge))
                HP_PUSH(&scratch, &copied, literal_of(edge));
    HP_SORT(&copied, hp_compare_texts);
    HP_EACH (one, &update->new.named) {
        const hp_atom *code = &one->piece->atom;
        if (code->kind != HP_ATOM_CODE)
            continue;
        HP_EACH (edge, &code->edges)
            if (literal_of(edge) && (code->is_carried || hp_is_among(&copied, literal_of(edge))) &&
                is_compared(diff->decoder, code, edge))
                HP_TRY(warn(diff, code, literal_of(edge)));
    }
    return NULL;
}
