/* Finds what an address in a linked file stands for, and the relocation that had asked for it. */
#include "client/builder/linked/linked.h"

#include "program/bind.h"

#include <string.h>

static hp_error *new_symbol(hp_linked *linked, hp_unit_symbol symbol, hp_unit_symbol **made) {
    HP_NEW(linked->arena, *made, 1);
    **made = symbol;
    return NULL;
}

/* The edge leads to nothing that a patch could bind, and is only compared. */
static hp_error *leave_open(hp_linked *linked, hp_piece *user, const char *what, uint64_t offset,
                            hp_edge *edge) {
    hp_obstruct(user, hp_format(linked->arena, "it refers to %s", what));
    edge->atom = NULL;
    edge->addend = (int64_t)offset;
    return new_symbol(linked, (hp_unit_symbol){.name = what}, &edge->symbol);
}

static hp_error *dynamic_symbol(hp_linked *linked, uint32_t index, hp_unit_symbol **found) {
    const hp_elf_table *table = &linked->file->image->tables.dynsym;
    hp_unit_symbol **known = &linked->dynamic[index];
    Elf64_Sym raw;
    const char *name =
        HP_TABLE_ENTRY(table, index, &raw) ? hp_table_string(table, raw.st_name) : NULL;
    if (!name)
        return hp_refuse("a dynamic symbol's name lies outside its string table");
    hp_unit_symbol symbol = {name, .type = ELF64_ST_TYPE(raw.st_info), .is_global = true,
                             .is_weak = ELF64_ST_BIND(raw.st_info) == STB_WEAK};
    hp_piece *piece =
        *known || raw.st_shndx == SHN_UNDEF
            ? NULL
            : hp_piece_at(symbol.type == STT_TLS ? &linked->thread_locals : &linked->named,
                          raw.st_value);
    if (piece) {
        HP_EACH (own, &piece->atom.symbols)
            if ((*own)->is_global && strcmp((*own)->name, name) == 0)
                *known = *own;
        symbol.section = 1;
        symbol.value = piece->atom.range.start + (raw.st_value - piece->range.start);
        symbol.atom = &piece->atom;
    }
    if (!*known)
        HP_TRY(new_symbol(linked, symbol, known));
    *found = *known;
    return NULL;
}

static hp_error *aim_at_name(hp_linked *linked, uint32_t index, int64_t addend, hp_edge *edge) {
    HP_TRY(dynamic_symbol(linked, index, &edge->symbol));
    hp_atom *atom = edge->symbol->atom;
    edge->addend = addend;
    edge->atom = atom;
    if (!atom)
        return NULL;
    edge->within = (int64_t)(edge->symbol->value - atom->range.start) + addend;
    edge->is_pointer =
        atom->kind == HP_ATOM_CODE && !edge->is_call && edge->symbol->type != STT_GNU_IFUNC;
    hp_piece_of(atom)->users++;
    return NULL;
}

static bool is_entry(const hp_piece *code, uint64_t address) {
    HP_EACH (symbol, &code->atom.symbols)
        if ((*symbol)->value - code->atom.range.start == address - code->range.start)
            return !code->atom.is_part;
    return false;
}

static void aim_at_piece(hp_piece *user, const hp_reference *reference, hp_piece *to,
                         hp_edge *edge) {
    hp_aim_edge(edge, to, reference->target, reference->bias);
    if (to->atom.kind == HP_ATOM_DATA) {
        Elf64_Shdr *header = &to->section.header;
        if (reference->alignment && to->range.start % reference->alignment == 0)
            header->sh_addralign = hp_max(header->sh_addralign, reference->alignment);
        if (reference->kind == HP_GOES_TO)
            hp_obstruct(user, "it jumps to code that has no symbol");
        if (reference->is_table_base && !to->atom.is_part)
            hp_obstruct(to, "it holds distances to other places of its file");
        return;
    }
    bool enters = is_entry(to, reference->target);
    edge->is_pointer = !edge->is_call && enters;
    edge->is_label = !edge->is_call && !enters;
    /* A veneer leads to a symbol, whatever the addend. */
    if (edge->is_call && enters && reference->target == to->range.start)
        edge->type = hp_reference_relocation(reference, HP_USES_CALL);
    if (edge->is_call && !enters && !to->atom.is_part && !user->atom.is_part && to != user)
        hp_obstruct(to, "other code jumps into its middle");
    if (reference->kind == HP_ACCESSES && to != user)
        hp_obstruct(user, "it reads or writes the code of another function");
}

static hp_error *aim_at_resolved(hp_linked *linked, hp_piece *user, uint64_t resolver, int64_t bias,
                                 hp_edge *edge) {
    hp_piece *piece = hp_piece_at(&linked->named, resolver);
    if (!piece || piece->range.start != resolver || piece->atom.kind != HP_ATOM_CODE)
        return leave_open(linked, user, "an IFUNC that has no symbol", 0, edge);
    if (!piece->resolved)
        HP_TRY(new_symbol(linked,
                          (hp_unit_symbol){piece->atom.name, 1, piece->start.value,
                                           .type = STT_GNU_IFUNC, .atom = &piece->atom},
                          &piece->resolved));
    hp_aim_edge(edge, piece, resolver, bias);
    edge->symbol = piece->resolved;
    return NULL;
}

/* The offset of the variable whose slot this is. Slots for a module have it in the next word. */
static uint64_t thread_offset_of(const hp_linked *linked, const hp_slot *slot) {
    const hp_region *region = hp_region_at(linked, slot->address);
    uint64_t next = slot->address + sizeof(uint64_t);
    if (slot->kind != HP_DYNAMIC_TLS_MODULE)
        return slot->addend;
    return hp_covers(region->range, hp_span(next, sizeof next))
               ? hp_load(region->bytes + (next - region->range.start), sizeof next)
               : UINT64_MAX;
}

/* A slot takes no addend, so what it holds must be the start of a piece. */
static hp_error *aim_through_slot(hp_linked *linked, hp_piece *user, const hp_reference *reference,
                                  uint64_t address, hp_edge *edge) {
    static const hp_relocation_use thread_uses[] = {
        [HP_DYNAMIC_TLS_OFFSET] = HP_USES_TLS_OFFSET_GOT,
        [HP_DYNAMIC_TLS_MODULE] = HP_USES_TLS_INDEX_GOT,
        [HP_DYNAMIC_TLS_DESCRIPTOR] = HP_USES_TLS_DESCRIPTOR};
    hp_relocation_use use = edge->is_call ? HP_USES_CALL : HP_USES_GOT;
    int64_t bias = reference->bias;
    size_t count = 0;
    const hp_slot *slot = hp_slots_within(linked, hp_span(address, 1), &count);
    if (!slot || (slot->symbol && slot->addend))
        return leave_open(linked, user, "the GOT in an unknown way", 0, edge);
    bool is_thread_local = slot->kind < HP_COUNT(thread_uses) && thread_uses[slot->kind];
    edge->type =
        hp_reference_relocation(reference, is_thread_local ? thread_uses[slot->kind] : use);
    if (!edge->type)
        return leave_open(linked, user, "the GOT in an unknown way", 0, edge);
    if (slot->symbol)
        return aim_at_name(linked, slot->symbol, -bias, edge);
    if (slot->kind == HP_DYNAMIC_RESOLVED)
        return aim_at_resolved(linked, user, slot->addend, bias, edge);
    uint64_t target = is_thread_local ? thread_offset_of(linked, slot) : slot->addend;
    hp_piece *to = hp_piece_at(is_thread_local ? &linked->thread_locals : &linked->named, target);
    if (!to || to->range.start != target)
        return leave_open(linked, user, "a slot of the GOT that leads to no symbol", 0, edge);
    hp_aim_edge(edge, to, target, bias);
    edge->is_pointer = to->atom.kind == HP_ATOM_CODE && !edge->is_call;
    return NULL;
}

/* An executable holds copies of the libraries' variables that its code uses. */
static const hp_slot *copy_at(const hp_linked *linked, uint64_t address) {
    size_t rank = HP_RANK(&linked->slots, address);
    const hp_slot *slot = rank ? &linked->slots.items[rank - 1] : NULL;
    Elf64_Sym raw;
    return slot && slot->kind == HP_DYNAMIC_COPY &&
                   HP_TABLE_ENTRY(&linked->file->image->tables.dynsym, slot->symbol, &raw) &&
                   address - slot->address < raw.st_size
               ? slot
               : NULL;
}

/* The name of a word that each patch gets from its loader, such as __dso_handle; or NULL. */
static const char *provided_name(const hp_linked *linked, uint64_t address) {
    size_t count = 0;
    const hp_symbol_entry *names =
        hp_symtab_within(&linked->file->symtab, hp_span(address, 1), &count);
    for (size_t i = 0; i < count; i++)
        if (hp_is_provided_by_loader(names[i].symbol->name))
            return names[i].symbol->name;
    return NULL;
}

static bool is_padding(const hp_region *region, hp_range range) {
    for (uint64_t at = range.start; region->bytes && at < range.end; at++)
        if (region->bytes[at - region->range.start])
            return false;
    return true;
}

/* An address between variables was computed from one of them. Which one is settled when the edge
 * goes into a patch. */
static hp_error *aim_between_variables(hp_linked *linked, hp_piece *user,
                                       const hp_reference *reference, const hp_region *region,
                                       hp_edge *edge) {
    size_t rank = HP_RANK(&linked->named, reference->target);
    hp_piece *before = rank ? linked->named.items[rank - 1].piece : NULL;
    hp_piece *after = rank < linked->named.count ? linked->named.items[rank].piece : NULL;
    hp_range gap = {reference->target, after ? after->range.start : UINT64_MAX};
    hp_piece *to = before && (!region || hp_overlap(before->range, region->range) ||
                              before->range.end == reference->target)
                       ? before
                       : after;
    if (region && !is_padding(region, hp_intersect(gap, region->range))) {
        gap = hp_intersect(gap, region->range);
        gap.end = hp_min(gap.end, gap.start + HP_MIN_PAGE);
        HP_TRY(hp_new_part(linked, user, ".data", gap,
                           region->bytes + (gap.start - region->range.start), &to));
        hp_obstruct(user, "it uses a variable that has no symbol");
    } else if (!to || to->atom.kind != HP_ATOM_DATA) {
        return leave_open(linked, user, "a variable that has no symbol", 0, edge);
    } else if (reference->kind != HP_TAKES_ADDRESS) {
        hp_obstruct(user, "it uses a variable that has no symbol");
    }
    hp_aim_edge(edge, to, reference->target, reference->bias);
    return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): see make_table
hp_error *hp_resolve_reference(hp_linked *linked, hp_piece *user, const hp_reference *reference,
                               hp_edge *edge) {
    uint64_t target = reference->target;
    const hp_region *region = hp_region_at(linked, target);
    hp_piece *to = hp_piece_at(&linked->named, target);
    const hp_piece *before = hp_piece_before(&linked->named, target);
    const hp_slot *copy = copy_at(linked, target);
    bool is_operand = user->atom.kind == HP_ATOM_CODE;
    edge->is_call = reference->kind == HP_GOES_TO;
    if (reference->is_own_address && target != user->range.start)
        hp_obstruct(user, "it counts from its own address, as code of the large model does");
    /* A label may follow a function's last instruction, where the code cannot get to. */
    if (!to && target == user->range.end &&
        (edge->is_call || (is_operand && user->debug && reference->kind == HP_TAKES_ADDRESS)))
        to = user;
    const char *provided =
        !to && region && region->kind >= HP_REGION_CONSTANTS ? provided_name(linked, target) : NULL;
    if (provided) {
        edge->addend = -reference->bias;
        return new_symbol(linked, (hp_unit_symbol){provided, .is_global = true}, &edge->symbol);
    }
    if (!to && copy)
        return aim_at_name(linked, copy->symbol,
                           (int64_t)(target - copy->address) - reference->bias, edge);
    if (!to)
        HP_TRY(hp_literal_for(linked, user, reference, &to));
    if (to) {
        aim_at_piece(user, reference, to, edge);
        return NULL;
    }
    if (is_operand && region && region->kind == HP_REGION_PLT && edge->is_call)
        return aim_through_slot(linked, user, reference,
                                hp_slot_of_plt_entry(linked->decoder,
                                                     region->bytes + (target - region->range.start),
                                                     region->range.end - target, target),
                                edge);
    size_t count = 0;
    if (is_operand && region && region->kind == HP_REGION_GOT && !edge->is_call &&
        hp_slots_within(linked, hp_span(target, 1), &count))
        return aim_through_slot(linked, user, reference, target, edge);
    if ((region && region->kind == HP_REGION_VARIABLES) ||
        (before && before->range.end == target && reference->kind == HP_TAKES_ADDRESS))
        return aim_between_variables(linked, user, reference,
                                     region && region->kind == HP_REGION_VARIABLES ? region : NULL,
                                     edge);
    if (region)
        return leave_open(linked, user, hp_format(linked->arena, "the section %s", region->name),
                          region->kind == HP_REGION_PLT ? 0 : target - region->range.start, edge);
    return leave_open(linked, user, "an address outside the file's sections",
                      target < HP_MIN_PAGE ? target : 0, edge);
}

// NOLINTNEXTLINE(misc-no-recursion): see make_table
hp_error *hp_resolve_pointer(hp_linked *linked, hp_piece *user, const hp_slot *slot,
                             hp_edge *edge) {
    edge->type = hp_pointer_relocation();
    if (slot->kind == HP_DYNAMIC_RESOLVED)
        return aim_at_resolved(linked, user, slot->addend, 0, edge);
    if (slot->kind != HP_DYNAMIC_OTHER)
        return leave_open(linked, user, "a word that only the dynamic linker can fill", 0, edge);
    if (slot->symbol)
        return aim_at_name(linked, slot->symbol, (int64_t)slot->addend, edge);
    return hp_resolve_reference(
        linked, user, &(hp_reference){.target = slot->addend, .kind = HP_TAKES_ADDRESS}, edge);
}
