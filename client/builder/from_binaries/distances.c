/* Code that reaches one variable from the address of another counts on the distance between them.
 * In the process that may be another, or one of them may be in the patch. */
#include "client/builder/from_binaries/update.h"

/* How an address of the new build becomes one of the process. */
typedef struct {
    const void *home; /* the section of the patch, or the name, that it counts from; or NULL */
    uint64_t shift;
} placement;

static placement placement_of(const hp_edge *edge) {
    const hp_piece *piece = edge->atom ? hp_piece_of(edge->atom) : NULL;
    if (!piece || edge->symbol != &piece->start)
        return (placement){.home = edge->symbol};
    return piece->atom.is_running ? (placement){NULL, piece->atom.own_address - piece->range.start}
                                  : (placement){.home = piece->atom.section};
}

/* A copy keeps the alignment that it had, up to that of a run. */
static bool stay_in_one_page(const hp_tie *tie, placement place) {
    uint64_t first = tie->target + place.shift;
    uint64_t second = tie->other->target + place.shift;
    uint64_t block = 1;
    while (first / block != second / block && block <= HP_MIN_PAGE)
        block *= 2;
    if (!place.home || block == 1)
        return block <= HP_MIN_PAGE;
    const hp_atom *atom = tie->edge->atom;
    return atom && block <= HP_RUN_ALIGNMENT &&
           (hp_piece_of(atom)->range.start - atom->range.start) % block == 0;
}

static const char *label_of(hp_arena *arena, const hp_edge *edge) {
    if (!edge->atom)
        return "something without a symbol";
    return *edge->atom->name ? hp_atom_label(arena, edge->atom) : "a constant";
}

void hp_check_ties(hp_arena *arena, hp_piece *code) {
    hp_follow_leaders(code);
    HP_EACH (edge, &code->atom.edges) {
        hp_tie *tie = edge->tie;
        if (!tie || tie->kind < HP_TIE_SHARES)
            continue;
        placement own = placement_of(edge);
        placement other = placement_of(tie->other->edge);
        tie->has_moved = own.home != other.home || own.shift != other.shift ||
                         (tie->kind == HP_TIE_SHARES && !stay_in_one_page(tie, own));
        if (tie->has_moved && !tie->is_movable)
            hp_obstruct(code, hp_format(arena,
                                        "it reaches %s from the address of %s, and those lie "
                                        "differently in the process",
                                        label_of(arena, edge), label_of(arena, tie->other->edge)));
    }
}
