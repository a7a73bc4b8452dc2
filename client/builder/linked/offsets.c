/* Code may reach several variables by offsets from one address, which then need not be a variable's
 * at all. This keeps the offsets that lead out of the variable that they start from. */
#include "client/builder/linked/linked.h"

#define DROPPED SIZE_MAX

static hp_range access_of(const hp_reference *reference) {
    return hp_span(reference->target, hp_max(reference->access_size, 1));
}

static bool holds_data(const hp_linked *linked, uint64_t address) {
    const hp_region *region = hp_region_at(linked, address);
    const hp_piece *piece = hp_piece_at(&linked->named, address);
    return piece ? piece->atom.kind == HP_ATOM_DATA : region && region->kind >= HP_REGION_CONSTANTS;
}

/* Whether the address lies in another file's variables or between them, as one can that is chosen
 * to reach the most of a large block. */
static bool is_astray(const hp_linked *linked, uint64_t address, uint64_t used) {
    const hp_region *region = hp_region_at(linked, address);
    const hp_piece *there = hp_piece_at(&linked->named, address);
    const hp_piece *variable = hp_piece_at(&linked->named, used);
    if (there)
        return variable && there->range.start != address && there->source != variable->source;
    return variable && (!region || region->kind != HP_REGION_CONSTANTS);
}

static hp_reference *base_of(hp_code_scan *scan, const hp_offset *offset) {
    return offset->parent ? &scan->offsets.items[offset->parent - 1].reference
                          : &scan->references.items[offset->root];
}

static bool shares_its_beginning(const hp_code_scan *scan, const hp_reference *one) {
    HP_EACH (other, &scan->references)
        if (other != one && other->role == HP_COMPLETES && other->leader == one->leader)
            return true;
    return false;
}

/* Afterwards `is_only_base` says that the address means nothing by itself. */
static void find_mere_bases(const hp_linked *linked, hp_code_scan *scan) {
    const hp_offset *next = scan->offsets.items;
    const hp_offset *end = next ? next + scan->offsets.count : NULL;
    HP_EACH (root, &scan->references) {
        const hp_piece *own = hp_piece_at(&linked->named, root->target);
        const hp_offset *first = NULL;
        bool is_used = false;
        for (; next != end && &scan->references.items[next->root] == root; next++) {
            if (next->parent || next->is_step)
                continue;
            first = first ? first : next;
            is_used |= own && hp_contains(own->range, next->reference.target);
        }
        root->is_only_base =
            first && !is_used && !shares_its_beginning(scan, root) &&
            holds_data(linked, first->reference.target) &&
            (root->is_only_base || is_astray(linked, root->target, first->reference.target));
    }
}

hp_error *hp_sort_out_offsets(hp_linked *linked, hp_piece *function) {
    HP_SCRATCH(scratch);
    hp_code_scan *scan = &function->scan;
    size_t *stands_for = NULL; /* for each offset, the `parent` of those that count from it */
    size_t kept = 0;
    find_mere_bases(linked, scan);
    HP_NEW(&scratch, stands_for, scan->offsets.count + 1);
    for (size_t i = 0; i < scan->offsets.count; i++) {
        hp_offset one = scan->offsets.items[i];
        one.parent = stands_for[one.parent];
        const hp_reference *base = one.parent == DROPPED ? NULL : base_of(scan, &one);
        const hp_piece *own = base ? hp_piece_at(&linked->named, base->target) : NULL;
        bool is_mere = base && !one.parent && base->is_only_base;
        if (!base || one.is_step || (own && own->atom.kind == HP_ATOM_CODE && !is_mere)) {
            stands_for[i + 1] = DROPPED;
        } else if (own && !is_mere && hp_covers(own->range, access_of(&one.reference))) {
            stands_for[i + 1] = one.parent;
        } else {
            scan->offsets.items[kept++] = one;
            stands_for[i + 1] = kept;
        }
    }
    scan->offsets.count = kept;
    return NULL;
}
