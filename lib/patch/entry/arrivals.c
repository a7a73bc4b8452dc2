#include "patch/entry/arrivals.h"

#include "arch/entry.h"
#include "program/generated.h"

static void lower(uint64_t *lowest, uint64_t address) {
    *lowest = hp_min(*lowest, address);
}

/* Code outside any module and any published method was not searched for references. */
static hp_error *own_references(const hp_program *program, hp_arena *arena, hp_range function,
                                hp_range head, hp_references *references) {
    hp_instructions body = {0};
    *references = (hp_references){0};
    HP_TRY(hp_decode_range(program, arena, function, &body, NULL));
    HP_EACH (one, &body)
        if (one->relative.size && hp_contains(head, one->target))
            HP_PUSH(arena, references,
                    (hp_reference){one->target, true, one->address, one->flow, one->size});
    return NULL;
}

static hp_error *add_branches(const hp_program *program, const hp_references *all,
                              const hp_entry_plan *entry, hp_range bytes, hp_arrivals *found) {
    HP_SCRATCH(scratch);
    const hp_function *function = &entry->function;
    hp_range head = {function->range.start, bytes.end};
    hp_references references = hp_references_into(all, head);
    if (!function->module && !function->generated)
        HP_TRY(own_references(program, &scratch, function->range, head, &references));
    HP_EACH (reference, &references) {
        bool is_within = hp_ranges_contain(&entry->pieces, reference->from);
        if (reference->target > bytes.start)
            lower(is_within ? &found->from_within : &found->from_outside, reference->target);
        else if (is_within && reference->is_certain && reference->flow != HP_FLOW_CALL)
            found->loops_to_entry = true;
    }
    return NULL;
}

/* Anything may call a second entry point that has a name. */
static void add_named_entries(hp_program *program, const hp_function *function, hp_range bytes,
                              hp_arrivals *found) {
    for (uint64_t at = bytes.start + 1; function->generated && at < bytes.end; at++) {
        const hp_generated *inner = hp_generated_at(program, at);
        if (inner && inner->range.start == at)
            lower(&found->from_outside, at);
    }
    hp_module *module = function->module;
    if (!module)
        return;
    size_t count = 0;
    const hp_symbol_entry *labels = hp_symtab_within(
        hp_module_symtab(program, module),
        (hp_range){bytes.start + 1 - module->bias, bytes.end - module->bias}, &count);
    for (size_t i = 0; i < count; i++)
        if (hp_symbol_is_code(labels[i].symbol) || !labels[i].symbol->is_local)
            lower(&found->from_outside, module->bias + labels[i].address);
}

/* Code that cannot be decoded may hold a call. A call that ends a piece never returns. */
static hp_error *makes_calls(const hp_program *program, const hp_ranges *pieces, bool *calls) {
    *calls = false;
    HP_EACH (piece, pieces) {
        HP_SCRATCH(scratch);
        hp_instructions body = {0};
        uint64_t end = 0;
        HP_TRY(hp_decode_range(program, &scratch, *piece, &body, &end));
        *calls = *calls || end != piece->end;
        HP_EACH (one, &body)
            *calls = *calls || (hp_is_call(one) && hp_next_address(one) < piece->end);
    }
    return NULL;
}

static hp_error *add_returns(const hp_program *program, const hp_entry_plan *entry, hp_range bytes,
                             hp_arrivals *found) {
    hp_instruction one;
    uint64_t end = hp_min(bytes.end, entry->function.range.end);
    for (uint64_t at = bytes.start; at < end && hp_instruction_at(program, at, &one);
         at += one.size)
        if (hp_is_call(&one) && hp_next_address(&one) < end)
            lower(&found->after_call, hp_next_address(&one));
    bool calls = false;
    if (found->from_within < bytes.end)
        HP_TRY(makes_calls(program, &entry->pieces, &calls));
    if (calls)
        lower(&found->after_call, found->from_within);
    return NULL;
}

const hp_site *hp_earlier_trampoline(const hp_program *program, const hp_record *record,
                                     uint64_t address) {
    /* In a record, a hop follows the site of its trampoline. */
    for (size_t i = 1; i < record->sites.count; i++) {
        const hp_site *hop = &record->sites.items[i];
        if (hop->kind == HP_SITE_HOP && hop->address == address &&
            hp_site_is_mapped(program->process, hop))
            return hop - 1;
    }
    return NULL;
}

/* An earlier patch's copy of the displaced instructions jumps back to just behind them. A thread or
 * coroutine that is still in that patch's wrapper may run the copy, even after a revert. */
static void add_earlier_patches(const hp_program *program, const hp_records *records,
                                hp_range bytes, hp_arrivals *found) {
    HP_EACH (record, records) {
        const hp_site *trampoline = hp_earlier_trampoline(program, *record, bytes.start);
        if (!trampoline)
            continue;
        hp_instruction one;
        uint64_t at = bytes.start;
        while (at < bytes.start + trampoline[1].size && hp_instruction_at(program, at, &one))
            at += one.size;
        if (at > bytes.start && at < bytes.end && hp_falls_through(&one))
            lower(&found->from_outside, at);
    }
}

hp_error *hp_find_arrivals(hp_program *program, const hp_records *records,
                           const hp_references *references, const hp_entry_plan *entry,
                           uint64_t address, hp_arrivals *found) {
    hp_range bytes = hp_entry_bytes(address);
    *found = (hp_arrivals){UINT64_MAX, UINT64_MAX, UINT64_MAX, .loops_to_entry = false};
    HP_TRY(add_branches(program, references, entry, bytes, found));
    add_named_entries(program, &entry->function, bytes, found);
    add_earlier_patches(program, records, bytes, found);
    return add_returns(program, entry, bytes, found);
}
