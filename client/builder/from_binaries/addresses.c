/* Code may take an address just outside an array: its end, or one element before its start. Linked
 * code does not say whether that means the array or what lies there. It makes no difference as long
 * as the two are the same distance apart in the process. Where they are not, this looks for proof,
 * and without any keeps the code out of the patch. */
#include "client/builder/from_binaries/update.h"

#include <ctype.h>
#include <string.h>

enum {
    /* How many elements outside an array an address may be, unless it is another's start. */
    MAX_ELEMENTS_OUTSIDE = 4,
    MAX_NEIGHBOURS = 16,
    SMALLEST_AGGREGATE = 9 /* without debug information, a smaller variable is taken for a number */
};

typedef struct {
    hp_update *update;
    hp_piece *user;
    hp_pieces parts, old_parts; /* of its owner, and of that one's twin */
    hp_edge *edge;
    int64_t bias;
    uint64_t target;
} address_use;

typedef struct {
    bool has_end;    /* code may take the address at which it ends */
    uint64_t stride; /* of its elements, or 0 if it is no array */
} shape;

static shape shape_of(const hp_piece *variable) {
    Dwarf_Attribute attribute;
    Dwarf_Die die = variable->debug ? variable->debug->die : (Dwarf_Die){0};
    Dwarf_Word stride = 0;
    if (hp_atom_is_in_table(&variable->atom))
        return (shape){true, 0};
    if (!variable->debug ||
        !dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &attribute), &die) ||
        dwarf_peel_type(&die, &die) != 0)
        return (shape){hp_size(variable->range) >= SMALLEST_AGGREGATE, 0};
    int tag = dwarf_tag(&die);
    if (tag != DW_TAG_array_type)
        return (shape){tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
                           tag == DW_TAG_union_type,
                       0};
    if (!dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &attribute), &die) ||
        dwarf_aggregate_size(&die, &stride) != 0)
        stride = 1;
    return (shape){true, hp_min(stride, hp_size(variable->range))};
}

/* clang leaves no sign of link-time optimisation, after which any code may use any static. */
static bool is_in_scope(const address_use *use, const hp_piece *variable) {
    return hp_atom_is_global(&variable->atom) || variable->source == use->user->source ||
           use->update->new.debug.is_whole_program || variable->atom.unit->is_from_clang ||
           hp_atom_is_in_table(&variable->atom);
}

static bool may_mean(const address_use *use, const hp_piece *variable) {
    const hp_piece *found = hp_piece_of(use->edge->atom);
    if (variable == found || variable->atom.kind != HP_ATOM_DATA || variable->atom.is_part ||
        !is_in_scope(use, variable) || hp_contains(variable->range, use->target))
        return false;
    shape form = shape_of(variable);
    uint64_t reach = form.stride * (use->target == found->range.start ? 1 : MAX_ELEMENTS_OUTSIDE);
    if (use->target < variable->range.start)
        return variable->range.start - use->target <= reach;
    return form.has_end && use->target - variable->range.end < hp_max(reach, 1);
}

/* Where the process would have the address, if it is counted from this variable; 0 if the variable
 * is not the process's. */
static uint64_t running_address(const address_use *use, const hp_piece *variable) {
    return variable->atom.is_running
               ? variable->atom.own_address + (use->target - variable->range.start)
               : 0;
}

/* A literal needs no copy if the process has the same one beside the array. */
static bool has_literal_beside(const address_use *use, const hp_piece *array) {
    const hp_piece *literal = hp_piece_of(use->edge->atom);
    uint64_t there = running_address(use, array);
    const hp_region *region = there ? hp_region_at(&use->update->old, there) : NULL;
    hp_range range = hp_span(there, hp_size(literal->range));
    size_t slots = 0;
    hp_slots_within(&use->update->old, range, &slots);
    return literal->atom.is_part && !literal->atom.edges.count && !slots && region &&
           region->kind == HP_REGION_CONSTANTS && hp_covers(region->range, range) &&
           memcmp(region->bytes + (there - region->range.start),
                  literal->atom.section->bytes + literal->atom.range.start, hp_size(range)) == 0;
}

static bool takes(const hp_reference *reference, uint64_t address) {
    return address && reference->kind == HP_TAKES_ADDRESS && reference->target == address;
}

static bool old_code_takes(const address_use *use, uint64_t address) {
    HP_EACH (part, &use->old_parts) {
        HP_EACH (reference, &(*part)->scan.references)
            if (takes(reference, address))
                return true;
        HP_EACH (offset, &(*part)->scan.offsets)
            if (takes(&offset->reference, address))
                return true;
    }
    return false;
}

static bool has_same_literal(const hp_pieces *parts, const hp_atom *literal) {
    HP_EACH (part, parts) {
        const hp_atom *other = &(*part)->atom;
        size_t size = hp_min(hp_size(other->range), hp_size(literal->range));
        if (other->kind == HP_ATOM_DATA && other->section->bytes &&
            memcmp(other->section->bytes + other->range.start,
                   literal->section->bytes + literal->range.start, size) == 0)
            return true;
    }
    return false;
}

static bool is_all_zeros(const hp_atom *literal) {
    for (uint64_t at = literal->range.start; at < literal->range.end; at++)
        if (literal->section->bytes[at])
            return false;
    return !literal->edges.count;
}

/* A static or a literal is in the file because something uses it. */
static bool is_only_use(const address_use *use) {
    const hp_piece *found = hp_piece_of(use->edge->atom);
    return found->users == 1 && hp_contains(found->range, use->target) &&
           (found->atom.is_part ? !is_all_zeros(&found->atom) : !hp_atom_is_global(&found->atom));
}

static bool refers_to(const hp_pieces *parts, const hp_piece *variable) {
    HP_EACH (part, parts)
        HP_EACH (edge, &(*part)->atom.edges)
            if (edge->atom == &variable->atom)
                return true;
    return false;
}

/* The first string of a section follows some array. Code that does not otherwise use that array is
 * taken to mean the string. */
static bool is_unrelated_text(const address_use *use, const hp_piece *array) {
    const hp_atom *found = use->edge->atom;
    const uint8_t *text = found->section->bytes + found->range.start;
    return found->is_part && hp_size(found->range) > 1 && isprint(*text) &&
           memchr(text, 0, hp_size(found->range)) && !refers_to(&use->parts, array);
}

static void weigh(address_use *use, hp_piece *array) {
    hp_piece *found = hp_piece_of(use->edge->atom);
    uint64_t as_found = running_address(use, found);
    uint64_t as_array = running_address(use, array);
    if (as_found && as_found == as_array)
        return;
    bool was_found = found->atom.is_part ? has_same_literal(&use->old_parts, &found->atom)
                                         : old_code_takes(use, as_found);
    bool was_array = old_code_takes(use, as_array);
    bool is_nothing = !hp_contains(found->range, use->target) ||
                      (found->atom.is_part && is_all_zeros(&found->atom)) ||
                      !is_in_scope(use, found);
    if (has_literal_beside(use, array) ||
        (was_array && !was_found && (is_nothing || !found->atom.is_part)))
        hp_aim_edge(use->edge, array, use->target, use->bias);
    else if (!is_unrelated_text(use, array) && (was_array || (!was_found && !is_only_use(use))))
        hp_obstruct(use->user,
                    hp_format(use->update->arena,
                              "an address that it takes may belong to %s or to %s, and those lie "
                              "differently in the process",
                              hp_atom_label(use->update->arena, &array->atom),
                              *found->atom.name ? hp_atom_label(use->update->arena, &found->atom)
                                                : "the constant beside it"));
}

static void settle(address_use *use) {
    const hp_piece_index *named = &use->update->new.named;
    const hp_piece *found = hp_piece_of(use->edge->atom);
    size_t rank = HP_RANK(named, use->target);
    if (!found->atom.is_part && !hp_contains(found->range, use->target) &&
        use->target - found->range.end >=
            MAX_ELEMENTS_OUTSIDE * hp_max(shape_of(found).stride, 1)) {
        bool has_reason = false;
        for (size_t i = rank; i < hp_min(rank + MAX_NEIGHBOURS, named->count); i++)
            has_reason |= named->items[i].piece == found || may_mean(use, named->items[i].piece);
        if (!has_reason)
            hp_obstruct(use->user, "it takes an address that belongs to no variable");
    }
    for (size_t i = rank - hp_min(rank, MAX_NEIGHBOURS);
         i < hp_min(rank + MAX_NEIGHBOURS, named->count); i++)
        if (may_mean(use, named->items[i].piece))
            weigh(use, named->items[i].piece);
}

/* The bias of the edge's field, or -1 if the edge takes no address that could be another's. */
static int64_t bias_of(const hp_piece *user, const hp_edge *edge) {
    const hp_piece *to = edge->atom ? hp_piece_of(edge->atom) : NULL;
    if (!to || to->atom.kind != HP_ATOM_DATA || edge->symbol != &to->start || to->bytes ||
        to->section.header.sh_flags & SHF_TLS)
        return -1;
    if (user->atom.kind != HP_ATOM_CODE)
        return edge->type == hp_pointer_relocation() ? 0 : -1;
    if (edge->tie)
        return edge->tie->takes_address ? 0 : -1;
    uint64_t field = user->range.start + (edge->offset - user->atom.range.start);
    size_t rank = HP_RANK(&user->scan.references, field);
    const hp_reference *reference = rank ? &user->scan.references.items[rank - 1] : NULL;
    return reference && reference->field == field && reference->kind == HP_TAKES_ADDRESS
               ? reference->bias
               : -1;
}

hp_error *hp_settle_addresses(hp_update *update, hp_piece *piece) {
    HP_SCRATCH(scratch);
    address_use use = {.update = update};
    HP_TRY(hp_list_parts(update, &scratch, &piece->atom, &use.parts));
    if (piece->atom.twin)
        HP_TRY(hp_list_parts(update, &scratch, piece->atom.twin, &use.old_parts));
    HP_EACH (part, &use.parts) {
        HP_EACH (edge, &(*part)->atom.edges) {
            use.user = *part;
            use.edge = edge;
            use.bias = bias_of(*part, edge);
            if (use.bias < 0)
                continue;
            use.target = hp_piece_of(edge->atom)->range.start + (uint64_t)(edge->within + use.bias);
            settle(&use);
        }
        hp_check_ties(update->arena, *part);
    }
    return NULL;
}
