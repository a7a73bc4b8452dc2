#include "program/padding.h"

#include "elf/gaps.h"
#include "program/generated.h"

enum {
    MAX_PADDING = 64,
    /* The longest run of code without symbols or unwind tables that is decoded to find its padding.
     */
    MAX_UNDESCRIBED = 4096
};

static bool has_symbol(hp_program *program, hp_module *module, hp_range range) {
    size_t count = 0;
    if (module)
        hp_symtab_within(hp_module_symtab(program, module),
                         hp_span(range.start - module->bias, hp_size(range)), &count);
    return count;
}

/* A call at the very end is one that never returns. */
static bool stops_at_its_end(const hp_program *program, hp_range function) {
    HP_SCRATCH(scratch);
    hp_instructions body = {0};
    uint64_t end = 0;
    if (!hp_succeeded(hp_decode_range(program, &scratch, function, &body, &end)) ||
        end != function.end || !body.count)
        return false;
    size_t last = body.count - 1;
    while (last > 0 && body.items[last].is_nop)
        last--;
    return !hp_falls_through(&body.items[last]) || body.items[last].flow == HP_FLOW_CALL;
}

/* The size of the padding instruction, or of the gap between sections, at this address; or 0. */
static size_t filler_at(hp_program *program, hp_module *module, uint64_t address) {
    hp_instruction one;
    hp_function next;
    size_t gap = module ? hp_size(hp_image_gap_at(module->image, address - module->bias)) : 0;
    if (gap)
        return hp_min(gap, MAX_PADDING);
    bool is_filler = hp_instruction_at(program, address, &one) && one.is_padding &&
                     !hp_function_at(program, address, &next) &&
                     !hp_function_at(program, hp_next_address(&one) - 1, &next) &&
                     !has_symbol(program, module, hp_span(address, one.size));
    return is_filler ? one.size : 0;
}

hp_range hp_padding_after(hp_program *program, const hp_function *function) {
    hp_range padding = {function->range.end, function->range.end};
    if (!stops_at_its_end(program, function->range))
        return padding;
    hp_module *module = hp_module_at(program, function->range.start);
    /* Elsewhere in a code cache, what looks like padding is room for the next method. */
    uint64_t limit = function->generated ? function->generated->section.end : UINT64_MAX;
    for (size_t size = 1; size && hp_size(padding) < MAX_PADDING && padding.end < limit;) {
        size = filler_at(program, module, padding.end);
        padding.end = hp_min(limit, padding.end + size);
    }
    return padding;
}

/* Where the code without symbols or unwind tables that ends at `end` begins: behind the previous
 * function, or at its section's start. Returns `end` if that is too far away. */
static uint64_t start_of_undescribed(hp_program *program, hp_module *module, uint64_t end) {
    hp_ranges sections = {0};
    uint64_t lowest = end;
    hp_ignore(hp_image_code(module->image, &sections));
    HP_EACH (section, &sections)
        if (hp_contains(*section, end - module->bias))
            lowest = module->bias + section->start;
    hp_function previous;
    for (uint64_t at = end; end - at < MAX_UNDESCRIBED; at--)
        if (at == lowest || hp_function_at(program, at - 1, &previous))
            return at;
    return end;
}

/* A stripped file describes none of the C runtime's helpers. No-ops behind such code count as
 * padding if all of it decodes, up to exactly the next function, and none of it leads to them. */
static hp_padding padding_before(hp_program *program, const hp_function *function) {
    HP_SCRATCH(scratch);
    const hp_padding none = {0};
    hp_range code = {start_of_undescribed(program, function->module, function->range.start),
                     function->range.start};
    hp_instructions body = {0};
    uint64_t end = 0;
    if (!hp_succeeded(hp_decode_range(program, &scratch, code, &body, &end)) || end != code.end)
        return none;
    while (body.count && body.items[body.count - 1].is_padding)
        body.count--;
    if (!body.count || hp_falls_through(&body.items[body.count - 1]))
        return none;
    hp_range padding = {hp_next_address(&body.items[body.count - 1]), code.end};
    HP_EACH (one, &body)
        if ((one->relative.size || one->pc_relative) && hp_contains(padding, one->target))
            return none;
    return hp_size(padding) > MAX_PADDING || has_symbol(program, function->module, padding)
               ? none
               : (hp_padding){padding, code.start};
}

hp_error *hp_find_padding(hp_program *program, hp_arena *arena, hp_range range,
                          hp_paddings *found) {
    uint64_t explained = 0; /* the end of the last function's padding */
    for (uint64_t at = range.start; at < range.end + MAX_PADDING; at++) {
        hp_function function;
        if (!hp_function_at(program, at, &function) &&
            !hp_sizeless_function_at(program, at, &function))
            continue;
        at = function.range.end - 1;
        if (!function.module)
            continue;
        if (function.range.start > hp_max(explained, range.start))
            HP_PUSH(arena, found, padding_before(program, &function));
        hp_padding after = {hp_padding_after(program, &function), function.range.start};
        HP_PUSH(arena, found, after);
        explained = after.range.end;
    }
    return NULL;
}
