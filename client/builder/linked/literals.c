/* Constants without a name: strings, numbers, initial values and jump tables. No symbol gives their
 * bounds, so each is taken to reach from an address that something refers to, to the next. Every
 * byte is then compared for at least one user. */
#include "client/builder/linked/linked.h"

#include <string.h>

enum {
    ENTRY = HP_DISTANCE_SIZE,
    WIDE_CHARACTER = 4,
    LAST_CHARACTER = 0x10ffff
};

static hp_run *run_at(const hp_linked *linked, uint64_t address) {
    size_t rank = HP_RANK(&linked->runs, address);
    hp_run *run = rank ? &linked->runs.items[rank - 1] : NULL;
    return run && address < run->range.end ? run : NULL;
}

static uint64_t offset_in(const hp_run *run, uint64_t address) {
    return address - hp_align_down(run->range.start, HP_RUN_ALIGNMENT);
}

static const uint8_t *bytes_at(const hp_run *run, uint64_t address) {
    return run->section.bytes + offset_in(run, address);
}

static hp_error *add_run(hp_linked *linked, const hp_region *region, hp_range range) {
    hp_run run = {range, {.name = region->kind == HP_REGION_CODE ? ".rodata" : region->name}};
    if (!hp_size(range))
        return NULL;
    run.section.header = (Elf64_Shdr){.sh_flags = SHF_ALLOC | (region->flags & SHF_WRITE),
                                      .sh_size = offset_in(&run, range.end),
                                      .sh_addralign = HP_RUN_ALIGNMENT};
    run.section.bytes =
        region->bytes + (range.start - region->range.start) - offset_in(&run, range.start);
    HP_PUSH(linked->arena, &linked->runs, run);
    return NULL;
}

static hp_error *find_runs(hp_linked *linked) {
    size_t next = 0;
    HP_EACH (region, &linked->regions) {
        uint64_t at = region->range.start;
        bool has_runs = region->kind == HP_REGION_CONSTANTS || region->kind == HP_REGION_CODE;
        for (; next < linked->named.count && linked->named.items[next].address < region->range.end;
             next++) {
            hp_range named = linked->named.items[next].piece->range;
            if (has_runs)
                HP_TRY(add_run(linked, region, (hp_range){at, named.start}));
            at = named.end;
        }
        if (has_runs)
            HP_TRY(add_run(linked, region, (hp_range){at, region->range.end}));
    }
    return NULL;
}

static hp_error *add_anchor(hp_linked *linked, hp_anchor anchor) {
    if (run_at(linked, anchor.address))
        HP_PUSH(linked->arena, &linked->anchors, anchor);
    return NULL;
}

static void merge_anchors(hp_linked *linked) {
    size_t kept = 0;
    HP_SORT(&linked->anchors, hp_compare_starts);
    HP_EACH (anchor, &linked->anchors) {
        hp_anchor *last = kept ? &linked->anchors.items[kept - 1] : NULL;
        if (last && last->address == anchor->address) {
            last->end = hp_max(last->end, anchor->end);
            last->starts_table |= anchor->starts_table;
        } else {
            linked->anchors.items[kept++] = *anchor;
        }
    }
    linked->anchors.count = kept;
}

static hp_anchor *anchor_at(const hp_linked *linked, uint64_t address) {
    size_t rank = HP_RANK(&linked->anchors, address);
    return rank && linked->anchors.items[rank - 1].address == address
               ? &linked->anchors.items[rank - 1]
               : NULL;
}

static uint64_t next_anchor(const hp_linked *linked, const hp_run *run, uint64_t address) {
    size_t rank = HP_RANK(&linked->anchors, address);
    return rank < linked->anchors.count
               ? hp_min(linked->anchors.items[rank].address, run->range.end)
               : run->range.end;
}

/* Where the entry at `at` of a table of distances leads; 0 if the run ends before it. */
static uint64_t entry_target(const hp_run *run, uint64_t table, uint64_t at) {
    return at + ENTRY <= run->range.end ? table + (uint64_t)hp_load_signed(bytes_at(run, at), ENTRY)
                                        : 0;
}

/* Cases that cannot be reached may lead just past the end of the code. */
static bool is_in_code(const hp_linked *linked, uint64_t address) {
    for (uint64_t back = 0; back < 2; back++) {
        const hp_region *region = hp_region_at(linked, address - back);
        if (region && region->kind == HP_REGION_CODE)
            return true;
    }
    return false;
}

/* The function itself or its cold part, if one of them has an instruction at the address. */
static hp_piece *own_code_at(const hp_linked *linked, hp_piece *function, uint64_t address) {
    hp_piece *code = hp_piece_at(&linked->named, address);
    if (address == function->range.end)
        return function;
    if (!code || code->atom.kind != HP_ATOM_CODE ||
        !hp_starts_instruction(&code->scan, address - code->range.start))
        return NULL;
    size_t length = hp_family_length(function->atom.name);
    bool is_kin = (code->atom.is_part || function->atom.is_part) &&
                  (code->debug && function->debug
                       ? code->debug->die.addr == function->debug->die.addr
                       : length == hp_family_length(code->atom.name) &&
                             strncmp(code->atom.name, function->atom.name, length) == 0);
    return code == function || is_kin ? code : NULL;
}

static bool is_jump_table(const hp_linked *linked, hp_piece *user, const hp_reference *reference) {
    uint64_t table = reference->target;
    const hp_run *run = run_at(linked, table);
    if (!run || reference->kind != HP_TAKES_ADDRESS || user->atom.kind != HP_ATOM_CODE)
        return false;
    for (uint64_t at = table; is_in_code(linked, entry_target(run, table, at)); at += ENTRY)
        if (reference->is_table_base || own_code_at(linked, user, entry_target(run, table, at)))
            return true;
    return false;
}

/* clang makes a table of distances out of a table of pointers to constants. */
static bool leads_to_constant(const hp_linked *linked, const hp_run *run, uint64_t table,
                              uint64_t at) {
    uint64_t target = entry_target(run, table, at);
    const hp_region *region = hp_region_at(linked, target);
    return region && region->kind >= HP_REGION_CONSTANTS &&
           !hp_contains((hp_range){table, at + ENTRY}, target);
}

static hp_error *anchor_distance_targets(hp_linked *linked) {
    hp_addresses targets = {0};
    HP_EACH (anchor, &linked->anchors) {
        const hp_run *run = run_at(linked, anchor->address);
        uint64_t table = anchor->address;
        uint64_t end = anchor->starts_table ? next_anchor(linked, run, table) : table;
        for (uint64_t at = table; at < end && leads_to_constant(linked, run, table, at);
             at += ENTRY) {
            uint64_t target = entry_target(run, table, at);
            HP_PUSH(linked->arena, &targets, target);
            end = target > at ? hp_min(end, target) : end;
        }
    }
    HP_EACH (target, &targets)
        HP_TRY(add_anchor(linked, (hp_anchor){.address = *target}));
    merge_anchors(linked);
    return NULL;
}

static hp_error *anchor_references(hp_linked *linked, hp_piece *user) {
    HP_EACH (reference, &user->scan.references)
        if (!reference->is_only_base && reference->role != HP_BEGINS)
            HP_TRY(add_anchor(linked,
                              (hp_anchor){reference->target,
                                          .starts_table = reference->is_table_base ||
                                                          is_jump_table(linked, user, reference)}));
    HP_EACH (offset, &user->scan.offsets)
        HP_TRY(add_anchor(linked, (hp_anchor){.address = offset->reference.target}));
    return NULL;
}

hp_error *hp_find_anchors(hp_linked *linked) {
    HP_TRY(find_runs(linked));
    HP_EACH (one, &linked->named)
        HP_TRY(anchor_references(linked, one->piece));
    HP_EACH (slot, &linked->slots)
        if (slot->kind == HP_DYNAMIC_OTHER && !slot->symbol)
            HP_TRY(add_anchor(linked, (hp_anchor){.address = slot->addend}));
    HP_EACH (symbol, &linked->file->symtab.symbols)
        if (symbol->type != STT_TLS)
            HP_TRY(add_anchor(
                linked, (hp_anchor){symbol->address,
                                    .end = symbol->size ? symbol->address + symbol->size : 0}));
    merge_anchors(linked);
    return anchor_distance_targets(linked);
}

static uint64_t table_end(const hp_linked *linked, const hp_run *run, hp_piece *user,
                          uint64_t table, bool holds_labels) {
    uint64_t at = table;
    for (bool is_past_anchor = false;; at += ENTRY) {
        const hp_anchor *anchor = at > table ? anchor_at(linked, at) : NULL;
        uint64_t target = entry_target(run, table, at);
        is_past_anchor |= at > table && next_anchor(linked, run, at - ENTRY) <= at;
        if (holds_labels ? (anchor && anchor->starts_table) || !is_in_code(linked, target) ||
                               (is_past_anchor && !own_code_at(linked, user, target))
                         : is_past_anchor || !leads_to_constant(linked, run, table, at))
            return at;
    }
}

/* A case that leads neither into the function nor to another's entry is one that cannot be reached:
 * the compiler has left a label where there is no code. */
static void aim_at_label(const hp_linked *linked, hp_piece *function, uint64_t target, int64_t bias,
                         hp_edge *edge) {
    hp_piece *code = own_code_at(linked, function, target);
    hp_piece *other = hp_piece_at(&linked->named, target);
    if (code) {
        hp_aim_edge(edge, code, target, bias);
        edge->is_label = true;
    } else if (other &&
               (!function->debug || (other->range.start == target && !other->atom.is_part))) {
        hp_aim_edge(edge, other, target, bias);
        edge->is_pointer = other->range.start == target;
        edge->is_label = !edge->is_pointer;
    } else {
        hp_aim_edge(edge, function, function->range.end, bias);
        edge->is_label = true;
    }
}

/* A table has a section of its own, so that one that is taken too long spoils nothing. */
// NOLINTNEXTLINE(misc-no-recursion): its entries lead to no further tables
static hp_error *make_table(hp_linked *linked, const hp_run *run, hp_piece *user, hp_anchor *anchor,
                            bool holds_labels) {
    uint64_t start = anchor->address;
    hp_range range = {start, table_end(linked, run, user, start, holds_labels)};
    HP_TRY(hp_new_part(linked, user, ".rodata", range, bytes_at(run, start), &anchor->table));
    hp_piece *table = anchor->table;
    memset(table->bytes, 0, hp_size(range));
    if (!hp_size(range) || (holds_labels && !user->scan.has_indirect_jump && !user->debug))
        hp_obstruct(table, "it uses a table of distances whose meaning is not certain");
    for (uint64_t at = 0; at < hp_size(range); at += ENTRY) {
        hp_edge edge = {.offset = at, .type = hp_distance_relocation(HP_USES_ADDRESS)};
        hp_reference entry = {.target = entry_target(run, start, start + at),
                              .kind = HP_TAKES_ADDRESS};
        if (holds_labels) {
            aim_at_label(linked, user, entry.target, -(int64_t)at, &edge);
        } else {
            HP_TRY(hp_resolve_reference(linked, table, &entry, &edge));
            edge.addend += (int64_t)at;
            edge.within += (int64_t)at;
        }
        HP_PUSH(linked->arena, &table->atom.edges, edge);
    }
    return NULL;
}

/* The linker lets a string end within another, so an anchor does not end text. */
static uint64_t end_of_text(const hp_run *run, uint64_t start, size_t width) {
    for (uint64_t at = start; at + width <= run->range.end; at += width) {
        uint64_t character = hp_load(bytes_at(run, at), width);
        if (!character)
            return at + width;
        if (character > LAST_CHARACTER ||
            (character < ' ' && !strchr("\a\b\t\n\v\f\r\33", (int)character)))
            break;
    }
    return start;
}

static hp_range extent_of(const hp_linked *linked, const hp_run *run, const hp_anchor *anchor) {
    uint64_t start = anchor->address;
    uint64_t end = anchor->end > start ? anchor->end : next_anchor(linked, run, start);
    bool ends_in_text = anchor->end <= start && *bytes_at(run, end - 1);
    if (ends_in_text)
        end = hp_max(end, hp_max(end_of_text(run, start, 1), end_of_text(run, end - 1, 1)));
    else if (anchor->end <= start && start % WIDE_CHARACTER == 0 && end % WIDE_CHARACTER == 0 &&
             hp_load(bytes_at(run, start), WIDE_CHARACTER) >> 16 == 0 &&
             end_of_text(run, start, 1) <= start + 2)
        end = hp_max(end, end_of_text(run, start, WIDE_CHARACTER));
    return (hp_range){start, hp_min(end, run->range.end)};
}

static hp_error *make_literal(hp_linked *linked, hp_run *run, const hp_piece *user, hp_range range,
                              hp_piece **literal) {
    HP_TRY(hp_new_part(linked, user, "", range, NULL, literal));
    hp_piece *piece = *literal;
    piece->atom.section = &run->section;
    piece->atom.range = hp_span(offset_in(run, range.start), hp_size(range));
    piece->start.value = piece->atom.range.start;
    if (hp_region_at(linked, range.start)->kind == HP_REGION_CODE)
        hp_obstruct(piece, "it uses bytes among the code that have no symbol");
    HP_PUSH(linked->arena, &linked->unconnected, piece);
    return NULL;
}

/* Where the compiler knows the case, it loads that one entry of the jump table directly. */
static hp_anchor *table_around(const hp_linked *linked, const hp_run *run, hp_piece *user,
                               uint64_t entry) {
    for (size_t i = HP_RANK(&linked->anchors, entry); i > 0; i--) {
        hp_anchor *anchor = &linked->anchors.items[i - 1];
        uint64_t table = anchor->address;
        if (table < run->range.start || (entry - table) % ENTRY ||
            !is_in_code(linked, entry_target(run, table, entry)))
            break;
        if (anchor->starts_table)
            return own_code_at(linked, user, entry_target(run, table, entry)) &&
                           entry < table_end(linked, run, user, table, true)
                       ? anchor
                       : NULL;
    }
    return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): see make_table
hp_error *hp_literal_for(hp_linked *linked, hp_piece *user, const hp_reference *reference,
                         hp_piece **literal) {
    hp_run *run = run_at(linked, reference->target);
    hp_anchor *anchor = run ? anchor_at(linked, reference->target) : NULL;
    *literal = NULL;
    if (!anchor)
        return NULL;
    hp_anchor *table = reference->kind == HP_ACCESSES && reference->access_size == ENTRY
                           ? table_around(linked, run, user, reference->target)
                           : NULL;
    if (reference->kind == HP_ACCESSES && !table)
        return make_literal(
            linked, run, user,
            hp_intersect(hp_span(reference->target, reference->access_size), run->range), literal);
    anchor = table ? table : anchor;
    bool holds_labels = table || (anchor->starts_table && is_jump_table(linked, user, reference));
    if (holds_labels || (anchor->starts_table && user->atom.kind == HP_ATOM_CODE &&
                         leads_to_constant(linked, run, anchor->address, anchor->address))) {
        if (!anchor->table)
            HP_TRY(make_table(linked, run, user, anchor, holds_labels));
        *literal = anchor->table;
        return NULL;
    }
    if (!anchor->literal)
        HP_TRY(make_literal(linked, run, user, extent_of(linked, run, anchor), &anchor->literal));
    if (reference->is_table_base)
        hp_obstruct(anchor->literal, "it uses a table of distances whose meaning is not certain");
    *literal = anchor->literal;
    return NULL;
}
