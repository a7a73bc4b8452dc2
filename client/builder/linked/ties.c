/* The edges of a function whose addresses take several instructions. Each instruction gets an edge,
 * so that the comparison sees what it means and not where that lies. Their ties say what must hold
 * for the code to work in a patch. */
#include "client/builder/linked/linked.h"

#include <string.h>

typedef struct {
    hp_linked *linked;
    hp_piece *function;
    uint8_t *code;
    hp_tie *of_references, *of_offsets;
} tying;

static uint64_t offset_of(const tying *self, const hp_reference *reference) {
    return HP_CODE_START + (reference->field - self->function->range.start);
}

/* Edges stay sorted, and those of one field in the order in which they came. */
static hp_error *insert(const tying *self, hp_edge edge) {
    hp_edges *edges = &self->function->atom.edges;
    size_t rank = HP_RANK(edges, edge.offset);
    HP_PUSH(self->linked->arena, edges, edge);
    memmove(edges->items + rank + 1, edges->items + rank, (edges->count - 1 - rank) * sizeof edge);
    edges->items[rank] = edge;
    return NULL;
}

/* An access of two registers may take a variable and its neighbour. */
static hp_error *add_neighbours(const tying *self, hp_reference rest, hp_tie *tie) {
    const hp_piece_index *named = &self->linked->named;
    uint64_t end = rest.target + rest.access_size;
    const hp_piece *first = hp_piece_at(named, rest.target);
    if (first && first->range.end >= end)
        return NULL;
    for (size_t i = HP_RANK(named, rest.target); i < named->count && named->items[i].address < end;
         i++) {
        hp_edge edge = {.offset = offset_of(self, &rest)};
        HP_NEW(self->linked->arena, edge.tie, 1);
        *edge.tie = (hp_tie){HP_TIE_ADJOINS, .other = tie, .target = named->items[i].address};
        hp_aim_edge(&edge, named->items[i].piece, named->items[i].address, 0);
        HP_TRY(insert(self, edge));
    }
    const hp_piece *last = hp_piece_before(named, end - 1);
    const hp_region *region = hp_region_at(self->linked, end - 1);
    if (last && last->range.end > rest.target && last->range.end < end && region &&
        region->kind == HP_REGION_CONSTANTS && rest.kind == HP_ACCESSES)
        hp_obstruct(self->function, "one of its loads takes a constant and a part of the next");
    return NULL;
}

static hp_error *add_edge(const tying *self, const hp_reference *reference, hp_tie *tie) {
    static const hp_unit_symbol table = {"_GLOBAL_OFFSET_TABLE_", .is_global = true};
    hp_edge edge = {offset_of(self, reference), hp_reference_relocation(reference, HP_USES_ADDRESS),
                    .tie = tie};
    tie->target = reference->target;
    tie->takes_address = reference->kind == HP_TAKES_ADDRESS && tie->kind != HP_TIE_FOLLOWS;
    if (reference->role == HP_FINDS_GOT) {
        HP_NEW(self->linked->arena, edge.symbol, 1);
        *edge.symbol = table;
    } else if (tie->kind != HP_TIE_FOLLOWS) {
        HP_TRY(hp_resolve_reference(self->linked, self->function, reference, &edge));
    }
    HP_TRY(insert(self, edge));
    return edge.atom && edge.atom->kind == HP_ATOM_DATA && reference->access_size &&
                   hp_relocation_lookup(edge.type)->use <= HP_USES_ADDRESS
               ? add_neighbours(self, *reference, tie)
               : NULL;
}

static void tie_references(const tying *self) {
    const hp_code_scan *scan = &self->function->scan;
    HP_EACH (reference, &scan->references) {
        hp_tie *tie = &self->of_references[reference - scan->references.items];
        if (reference->role != HP_BEGINS &&
            (reference->role != HP_COMPLETES || reference->leader == reference->field))
            continue;
        tie->kind = reference->role == HP_BEGINS ? HP_TIE_FOLLOWS : HP_TIE_SHARES;
        tie->other = &self->of_references[HP_RANK(&scan->references, reference->leader) - 1];
    }
}

static hp_error *tie_offset(const tying *self, const hp_offset *offset, hp_tie *tie) {
    const hp_code_scan *scan = &self->function->scan;
    const hp_reference *root = &scan->references.items[offset->root];
    const hp_reference *base =
        offset->parent ? &scan->offsets.items[offset->parent - 1].reference : root;
    hp_tie *other =
        offset->parent ? &self->of_offsets[offset->parent - 1] : &self->of_references[offset->root];
    *tie = (hp_tie){HP_TIE_COUNTS, .other = other,
                    .distance = (int64_t)(offset->reference.target - base->target) - offset->amount,
                    .is_movable = offset->is_movable, .field_size = offset->reference.size};
    memcpy(tie->field, self->code + offset_of(self, &offset->reference), tie->field_size);
    /* A mere base goes along with the first variable that is reached from it. */
    if (base == root && root->is_only_base && other->kind == HP_TIE_LEADS)
        *other = (hp_tie){HP_TIE_FOLLOWS, .other = tie,
                          .distance = (int64_t)(root->target - offset->reference.target)};
    return add_edge(self, &offset->reference, tie);
}

static void follow_leader(const hp_piece *function, hp_edge *edge) {
    const hp_tie *tie = edge->tie;
    const hp_tie *last = tie;
    int64_t distance = 0;
    for (; last->kind == HP_TIE_FOLLOWS; last = last->other)
        distance += last->distance;
    uint64_t field = function->range.start + (edge->offset - HP_CODE_START);
    const hp_reference *reference =
        &function->scan.references.items[HP_RANK(&function->scan.references, field) - 1];
    hp_relocation_use use = hp_relocation_lookup(last->edge->type)->use;
    hp_edge own = *edge;
    *edge = *last->edge;
    edge->offset = own.offset;
    edge->tie = own.tie;
    edge->type = hp_reference_relocation(reference, use == HP_USES_NOTHING ? HP_USES_ADDRESS : use);
    /* The comparison goes by `within`, so to it the place of a mere base makes no difference. */
    edge->addend += distance;
}

void hp_follow_leaders(hp_piece *function) {
    HP_EACH (edge, &function->atom.edges)
        if (edge->tie && edge->tie->kind == HP_TIE_FOLLOWS)
            follow_leader(function, edge);
}

hp_error *hp_tie_references(hp_linked *linked, hp_piece *function, uint8_t *code) {
    const hp_code_scan *scan = &function->scan;
    tying self = {linked, function, .code = code};
    HP_NEW(linked->arena, self.of_references, scan->references.count + scan->offsets.count + 1);
    self.of_offsets = self.of_references + scan->references.count;
    tie_references(&self);
    HP_EACH (offset, &scan->offsets)
        HP_TRY(tie_offset(&self, offset, &self.of_offsets[offset - scan->offsets.items]));
    HP_EACH (reference, &scan->references) {
        HP_TRY(add_edge(&self, reference, &self.of_references[reference - scan->references.items]));
        hp_clear_reference(reference, code + offset_of(&self, reference));
    }
    HP_EACH (edge, &function->atom.edges)
        edge->tie->edge = edge;
    /* An offset that leads to nothing known may be a plain number, and is compared as one. */
    HP_EACH (offset, &scan->offsets)
        if (self.of_offsets[offset - scan->offsets.items].edge->atom)
            hp_clear_reference(&offset->reference, code + offset_of(&self, &offset->reference));
    hp_follow_leaders(function);
    return NULL;
}
