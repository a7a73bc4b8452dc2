/* Gives each function its unwind entry, with the exception table and the types that it catches. */
#include "client/builder/linked/linked.h"

#include <string.h>

enum {
    DIRECT = DW_EH_PE_pcrel,
    INDIRECT = DW_EH_PE_indirect | DIRECT,
    POINTER_SIZE = 4,
    HEADER_SIZE = 8, /* a length, and the distance to the CIE */
};

/* Reads a region from an address on. Reading past its end gives zeros, and sets `has_failed`. */
typedef struct {
    const hp_region *region;
    uint64_t at;
    bool has_failed;
} cursor;

static const uint8_t *bytes_at(const hp_region *region, uint64_t address) {
    return region->bytes + (address - region->range.start);
}

static uint64_t take(cursor *from, size_t size) {
    from->has_failed |= !from->region || !from->region->bytes ||
                        !hp_covers(from->region->range, hp_span(from->at, size));
    from->at += size;
    return from->has_failed ? 0 : hp_load(bytes_at(from->region, from->at - size), size);
}

static uint64_t take_number(cursor *from, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 56; shift += 7) {
        uint64_t byte = take(from, 1);
        value |= (byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && byte & 0x40 ? value - (UINT64_C(0x80) << shift) : value;
    }
    from->has_failed = true;
    return 0;
}

/* The size of a pointer with this encoding, or 0 unless it is a signed distance of that kind. */
static size_t pointer_size(uint64_t encoding, unsigned kind) {
    return encoding == (kind | DW_EH_PE_sdata4)   ? POINTER_SIZE
           : encoding == (kind | DW_EH_PE_sdata8) ? sizeof(uint64_t)
                                                  : 0;
}

typedef struct {
    hp_range field;
    uint64_t target; /* 0 for a null pointer */
} pointer;

static pointer take_pointer(cursor *from, size_t size) {
    hp_range field = hp_span(from->at, size);
    uint64_t stored = size ? take(from, size) : 0;
    uint64_t distance = size == POINTER_SIZE ? (uint64_t)(int32_t)stored : stored;
    return (pointer){field, distance ? field.start + distance : 0};
}

static hp_error *add_distance(hp_linked *linked, hp_piece *from, hp_range field, hp_piece *to) {
    hp_edge edge = {field.start - from->range.start,
                    .type = hp_size(field) == POINTER_SIZE ? hp_distance_relocation(HP_USES_ADDRESS)
                                                           : hp_long_distance_relocation()};
    memset(from->bytes + edge.offset, 0, hp_size(field));
    hp_aim_edge(&edge, to, to->range.start, 0);
    HP_PUSH(linked->arena, &from->atom.edges, edge);
    return NULL;
}

/* The unwinder reaches a type or a personality through a word, of which the patch gets a copy. */
static hp_error *add_indirection(hp_linked *linked, hp_piece *from, pointer to) {
    uint64_t address = to.target;
    size_t count = 0;
    const hp_slot *slot = hp_slots_within(linked, hp_span(address, 1), &count);
    hp_piece *word = NULL;
    hp_edge edge = {0};
    if (!slot) {
        hp_obstruct(from,
                    "its exception table leads to a word that the dynamic linker does not fill");
        return NULL;
    }
    HP_TRY(hp_new_part(linked, from, ".rodata", hp_span(address, sizeof(uint64_t)),
                       (const uint8_t[sizeof(uint64_t)]){0}, &word));
    HP_TRY(hp_resolve_pointer(linked, word, slot, &edge));
    HP_PUSH(linked->arena, &word->atom.edges, edge);
    return add_distance(linked, from, to.field, word);
}

typedef struct {
    uint64_t types_end; /* the types lie before this address; 0 if there are none */
    uint64_t type_count;
    size_t type_size;
    hp_range sites; /* the entries for the calls */
    bool has_fixed_sites;
    uint64_t actions_end; /* of those that a call site leads to */
    uint64_t end;
} exception_table;

/* A positive filter is a type's number. A negative one is the place of a list of such numbers. */
static void note_filter(cursor *from, int64_t filter, exception_table *table) {
    cursor list = {from->region, .at = table->types_end + (uint64_t)(-filter - 1)};
    table->type_count = hp_max(table->type_count, filter > 0 ? (uint64_t)filter : 0);
    for (uint64_t type = 0; filter < 0 && (type = take_number(&list, false));)
        table->type_count = hp_max(table->type_count, type);
    table->end = hp_max(table->end, filter < 0 ? list.at : 0);
    from->has_failed |= list.has_failed;
}

static void follow_actions(cursor *from, uint64_t first, exception_table *table) {
    cursor action = {from->region, .at = first};
    /* Each action is at least two bytes long, so a longer chain is a loop. */
    for (uint64_t steps = 0; !action.has_failed; steps++) {
        note_filter(&action, (int64_t)take_number(&action, true), table);
        uint64_t link = action.at;
        uint64_t next = take_number(&action, true);
        table->end = hp_max(table->end, action.at);
        table->actions_end = hp_max(table->actions_end, action.at);
        if (!next)
            break;
        action.at = link + next;
        action.has_failed |= steps > hp_min(table->end - from->at, HP_MIN_PAGE);
    }
    from->has_failed |= action.has_failed;
}

static uint64_t take_site_field(cursor *from, const exception_table *table) {
    return table->has_fixed_sites ? take(from, 4) : take_number(from, false);
}

static bool read_exception_table(cursor *from, exception_table *table) {
    bool has_own_base = take(from, 1) != DW_EH_PE_omit;
    uint64_t type_encoding = take(from, 1);
    if (type_encoding != DW_EH_PE_omit) {
        uint64_t distance = take_number(from, false);
        table->types_end = from->at + distance;
    }
    uint64_t site_encoding = take(from, 1);
    uint64_t size = take_number(from, false);
    uint64_t actions = from->at + size;
    table->type_size = table->types_end ? pointer_size(type_encoding, INDIRECT) : POINTER_SIZE;
    table->sites = (hp_range){from->at, actions};
    table->has_fixed_sites = site_encoding == DW_EH_PE_udata4;
    if (has_own_base || !table->type_size ||
        (site_encoding != DW_EH_PE_uleb128 && site_encoding != DW_EH_PE_udata4))
        return false;
    table->actions_end = actions;
    table->end = hp_max(actions, table->types_end);
    while (from->at < actions && !from->has_failed) {
        for (int field = 0; field < 3; field++)
            take_site_field(from, table);
        uint64_t action = take_number(from, false);
        if (action)
            follow_actions(from, actions + action - 1, table);
    }
    return !from->has_failed && table->end <= from->region->range.end &&
           table->type_count <= hp_size((hp_range){actions, table->types_end}) / table->type_size;
}

static hp_error *add_exception_table(hp_linked *linked, hp_piece *frame, pointer to) {
    uint64_t address = to.target;
    cursor from = {hp_region_at(linked, address), .at = address};
    exception_table table = {0};
    hp_piece *piece = NULL;
    if (!read_exception_table(&from, &table)) {
        hp_obstruct(frame, "its exception table has an unknown form");
        return NULL;
    }
    HP_TRY(hp_new_part(linked, frame, ".gcc_except_table", (hp_range){address, table.end},
                       bytes_at(from.region, address), &piece));
    uint64_t used_types = table.types_end - table.type_count * table.type_size;
    /* gcc lists every type for both the hot and the cold part. The distance to one that this part
     * never catches would count as a difference. */
    if (table.actions_end < used_types)
        memset(piece->bytes + (table.actions_end - address), 0, used_types - table.actions_end);
    for (from.at = used_types; from.at < table.types_end;) {
        pointer word = take_pointer(&from, table.type_size);
        if (word.target)
            HP_TRY(add_indirection(linked, piece, word));
    }
    return add_distance(linked, frame, to.field, piece);
}

typedef struct {
    uint64_t address;
    hp_range range;
    bool is_known;     /* its entries have the form that compilers give position-independent code */
    size_t table_size; /* of the pointer to an exception table, or 0 */
    pointer personality;
    hp_piece *piece;
} common_entry;

static common_entry read_common_entry(cursor from, hp_range range) {
    common_entry entry = {range.start, .range = range};
    char letters[8] = "";
    uint64_t version = take(&from, 1);
    size_t length = 0;
    while (length < sizeof letters && (letters[length] = (char)take(&from, 1)))
        length++;
    for (int field = 0; field < 4; field++)
        take_number(&from, false);
    entry.is_known = length < sizeof letters && *letters == 'z' && strchr(letters, 'R') &&
                     (version == 1 || version == 3);
    for (size_t i = 1; entry.is_known && i < length; i++) {
        /* These have no data: a signal frame, another key for signatures, and a tagged stack. */
        if (strchr("SBG", letters[i]))
            continue;
        size_t size = pointer_size(take(&from, 1), letters[i] == 'P' ? INDIRECT : DIRECT);
        entry.is_known = letters[i] == 'P' || letters[i] == 'L' ? size != 0 : size == POINTER_SIZE;
        if (letters[i] == 'L')
            entry.table_size = size;
        if (letters[i] == 'P')
            entry.personality = take_pointer(&from, size);
    }
    entry.is_known &= !from.has_failed && from.at <= range.end;
    return entry;
}

static hp_error *new_frame(hp_linked *linked, const hp_piece *function, const hp_region *region,
                           hp_range range, hp_piece **frame) {
    HP_TRY(hp_new_part(linked, function, ".eh_frame", range, bytes_at(region, range.start), frame));
    (*frame)->atom.kind = HP_ATOM_FRAME;
    return NULL;
}

/* The unwind entry of a function. */
typedef struct {
    const hp_region *region;
    hp_range range;
    common_entry *common;
    bool is_known;
    pointer start, table;
    uint64_t size;
    hp_piece *function;
} frame_entry;

typedef hp_error *frame_visitor(hp_linked *linked, const frame_entry *entry);

/* `from` is at the entry's pointer to its function. */
static hp_error *visit_entry(hp_linked *linked, cursor from, hp_range range, common_entry *common,
                             frame_visitor *visit) {
    frame_entry entry = {from.region, range, .common = common};
    entry.start = take_pointer(&from, POINTER_SIZE);
    entry.size = take(&from, POINTER_SIZE);
    take_number(&from, false);
    entry.table = take_pointer(&from, common->table_size);
    entry.is_known = common->is_known && !from.has_failed && from.at <= range.end;
    entry.function = hp_piece_at(&linked->named, entry.start.target);
    return entry.function && entry.function->atom.kind == HP_ATOM_CODE && entry.size
               ? visit(linked, &entry)
               : NULL;
}

static hp_error *add_landings(hp_linked *linked, const frame_entry *entry) {
    cursor from = {hp_region_at(linked, entry->table.target), .at = entry->table.target};
    exception_table table = {0};
    uint64_t base = entry->start.target;
    if (!entry->is_known || !entry->table.target || !read_exception_table(&from, &table))
        return NULL;
    for (from.at = table.sites.start; from.at < table.sites.end; take_number(&from, false)) {
        uint64_t start = take_site_field(&from, &table);
        uint64_t size = take_site_field(&from, &table);
        uint64_t pad = take_site_field(&from, &table);
        if (pad)
            HP_PUSH(linked->arena, &entry->function->landings,
                    (hp_landing){hp_span(base + start, size), base + pad});
    }
    return NULL;
}

static hp_error *add_frame(hp_linked *linked, const frame_entry *entry) {
    common_entry *common = entry->common;
    hp_piece *function = entry->function;
    hp_piece *frame = NULL;
    uint64_t start = entry->start.target;
    if (!entry->is_known) {
        hp_obstruct(function, "its unwind entry has an unknown form");
        return NULL;
    }
    if (start + entry->size > hp_align_up(function->range.end, HP_CODE_ALIGNMENT))
        hp_obstruct(function, "its unwind entry covers other code too");
    if (!common->piece) {
        HP_TRY(new_frame(linked, function, entry->region, common->range, &common->piece));
        if (common->personality.target)
            HP_TRY(add_indirection(linked, common->piece, common->personality));
    }
    HP_TRY(new_frame(linked, function, entry->region, entry->range, &frame));
    HP_TRY(add_distance(linked, frame, entry->start.field, function));
    hp_aim_edge(&frame->atom.edges.items[0], function, start, 0);
    HP_PUSH(linked->arena, &frame->atom.frames, &common->piece->atom);
    HP_PUSH(linked->arena, &function->atom.frames, &frame->atom);
    return entry->table.target ? add_exception_table(linked, frame, entry->table) : NULL;
}

static hp_error *read_entries(hp_linked *linked, const hp_region *region, frame_visitor *visit) {
    HP_VECTOR(common_entry) commons = {0};
    for (uint64_t at = region->range.start; at + HEADER_SIZE <= region->range.end;) {
        cursor from = {region, .at = at};
        hp_range range = hp_span(at, POINTER_SIZE + take(&from, POINTER_SIZE));
        uint64_t distance = take(&from, POINTER_SIZE);
        size_t rank = HP_RANK(&commons, at + POINTER_SIZE - distance);
        at = range.end;
        if (hp_size(range) == POINTER_SIZE)
            continue;
        if (from.has_failed || range.end > region->range.end || (distance && !rank))
            return hp_refuse("its unwind tables are damaged");
        if (distance)
            HP_TRY(visit_entry(linked, from, range, &commons.items[rank - 1], visit));
        else
            HP_PUSH(linked->arena, &commons, read_common_entry(from, range));
    }
    return NULL;
}

static hp_error *visit_entries(hp_linked *linked, frame_visitor *visit) {
    HP_EACH (region, &linked->regions)
        if (strcmp(region->name, ".eh_frame") == 0)
            HP_TRY(read_entries(linked, region, visit));
    return NULL;
}

hp_error *hp_find_landings(hp_linked *linked) {
    return visit_entries(linked, add_landings);
}

hp_error *hp_recover_frames(hp_linked *linked) {
    return visit_entries(linked, add_frame);
}
