#include "patch/entry/entry.h"

#include "arch/pads.h"
#include "program/generated.h"
#include "program/resolve.h"
#include "program/shape.h"

#include <string.h>

enum {
    MAX_DISCOVERED_SIZE = 65536,
    MAX_PADDING = 64
};

typedef struct {
    hp_program *program;
    const hp_records *records;
    hp_entry_plans *entries;
    size_t site_count;
    hp_references *references;
    uint64_t entry;
    const char *why_not_displaced;
} planner;

static uint64_t jump_address(const hp_program *program, const hp_entry_plan *entry) {
    hp_instruction first;
    uint64_t start = entry->function.range.start;
    return hp_instruction_at(program, start, &first) && first.is_landing_pad ? start + first.size
                                                                             : start;
}

/* For generated code that was not published. */
static hp_error *discover_bounds(planner *plan, hp_entry_plan *planned) {
    uint64_t start = planned->address;
    uint64_t at = start;
    if (!hp_follow_code(plan->program, hp_span(start, MAX_DISCOVERED_SIZE), &at))
        return hp_refuse(
            "no symbol or unwind table describes %s, and its end cannot be found by decoding it",
            planned->name);
    planned->function = (hp_function){.range = {start, at}};
    hp_notice(plan->program,
              "no symbol or unwind table describes %s: it is taken for a function of "
              "%zu bytes, with no other way in",
              planned->name, (size_t)(at - start));
    return NULL;
}

/* The padding that follows a function, unless the function runs on into it. */
static hp_range padding_after(planner *plan, const hp_function *function) {
    HP_SCRATCH(scratch);
    hp_range padding = {function->range.end, function->range.end};
    hp_instructions body = {0};
    uint64_t end = 0;
    if (!hp_succeeded(hp_decode_range(plan->program, &scratch, function->range, &body, &end)) ||
        end != function->range.end || !body.count)
        return padding;
    size_t last = body.count - 1;
    while (last > 0 && body.items[last].is_nop)
        last--;
    if (hp_falls_through(&body.items[last]) && body.items[last].flow != HP_FLOW_CALL)
        return padding;
    hp_instruction one;
    hp_function next;
    hp_module *module = function->module;
    /* Elsewhere in a code cache, what looks like padding is room for the next method. */
    uint64_t limit = function->generated ? function->generated->section.end : UINT64_MAX;
    while (hp_size(padding) < MAX_PADDING && padding.end < limit &&
           hp_instruction_at(plan->program, padding.end, &one) && one.is_padding &&
           !hp_function_at(plan->program, padding.end, &next) &&
           !hp_function_at(plan->program, hp_next_address(&one) - 1, &next)) {
        size_t labels = 0;
        if (module)
            hp_symtab_within(hp_module_symtab(plan->program, module),
                             hp_span(padding.end - module->bias, one.size), &labels);
        if (labels)
            break;
        padding.end = hp_min(limit, padding.end + one.size);
    }
    return padding;
}

typedef struct {
    uint64_t from_outside; /* the first address past the entry that other code may arrive at */
    uint64_t from_within;
    bool loops_to_entry;
} arrivals;

static hp_error *find_arrivals(planner *plan, const hp_entry_plan *planned, const hp_ranges *pieces,
                               arrivals *found) {
    HP_SCRATCH(scratch);
    hp_range head = {planned->function.range.start, plan->entry + HP_JUMP_SIZE};
    hp_module *module = planned->function.module;
    *found = (arrivals){head.end, head.end, false};
    hp_references references = hp_references_into(plan->references, head);
    hp_instructions body = {0};
    if (!module && !planned->function.generated) {
        references = (hp_references){0};
        HP_TRY(hp_decode_range(plan->program, &scratch, planned->function.range, &body, NULL));
        HP_EACH (one, &body)
            if (one->relative.size && hp_contains(head, one->target))
                HP_PUSH(&scratch, &references,
                        (hp_reference){one->target, true, one->address, one->flow, one->size});
    }
    HP_EACH (reference, &references) {
        bool within = hp_ranges_contain(pieces, reference->from);
        uint64_t *first = within ? &found->from_within : &found->from_outside;
        if (reference->target > plan->entry)
            *first = hp_min(*first, reference->target);
        else if (within && reference->is_certain && reference->flow != HP_FLOW_CALL)
            found->loops_to_entry = true;
    }
    for (uint64_t at = plan->entry + 1; planned->function.generated && at < head.end; at++) {
        const hp_generated *inner = hp_generated_at(plan->program, at);
        if (inner && inner->range.start == at)
            found->from_outside = hp_min(found->from_outside, at);
    }
    size_t count = 0;
    const hp_symbol_entry *labels =
        module
            ? hp_symtab_within(hp_module_symtab(plan->program, module),
                               (hp_range){plan->entry + 1 - module->bias, head.end - module->bias},
                               &count)
            : NULL;
    for (size_t i = 0; i < count; i++)
        if (hp_symbol_is_code(labels[i].symbol) || !labels[i].symbol->is_local)
            found->from_outside = hp_min(found->from_outside, module->bias + labels[i].address);
    return NULL;
}

static bool is_free(const planner *plan, hp_range room) {
    HP_EACH (other, plan->entries)
        if (other->site.flags & HP_SITE_IN_PADDING &&
            hp_overlap(room, hp_span(other->site.address, other->site.size)))
            return false;
    HP_EACH (patched, &plan->program->originals)
        if (hp_overlap(room, patched->range))
            return false;
    return true;
}

/* Padding within reach of a short jump. The last bytes of each gap are taken, which leaves a short
 * function before it the first ones. */
static uint64_t find_springboard(planner *plan, const hp_entry_plan *planned) {
    hp_range reach = hp_short_reach(plan->entry);
    /* Patches of one entry share its padding, so that they stack. A hop follows its entry's site.
     */
    HP_EACH (record, plan->records)
        for (size_t i = 1; (*record)->is_on && i < (*record)->sites.count; i++)
            if ((*record)->sites.items[i].kind == HP_SITE_HOP &&
                (*record)->sites.items[i].address == plan->entry)
                return (*record)->sites.items[i - 1].address;
    for (uint64_t at = reach.start; at < reach.end; at++) {
        hp_function neighbour = planned->function;
        if (!hp_contains(neighbour.range, at) && !hp_function_at(plan->program, at, &neighbour))
            continue;
        at = neighbour.range.end - 1;
        if (neighbour.generated) /* it may be freed before this one */
            continue;
        hp_range padding = padding_after(plan, &neighbour);
        padding.start = hp_max(padding.start, neighbour.range.start + HP_JUMP_SIZE + 4);
        for (uint64_t end = padding.end; end >= padding.start + HP_JUMP_SIZE; end -= HP_JUMP_SIZE) {
            hp_range room = {end - HP_JUMP_SIZE, end};
            if (hp_contains(reach, room.start) && room.start / HP_PAGE == (end - 1) / HP_PAGE &&
                is_free(plan, room))
                return room.start;
        }
    }
    return 0;
}

static hp_error *take_displaced(planner *plan, hp_entry_plan *planned, size_t size, hp_site *site) {
    hp_instruction one = {0};
    bool ended = false;
    for (uint64_t at = plan->entry; !ended && at < plan->entry + size; at += one.size) {
        if (!hp_instruction_at(plan->program, at, &one)) {
            plan->why_not_displaced = "capstone cannot decode its first instructions";
            break;
        }
        HP_PUSH(plan->program->arena, &planned->displaced, one);
        ended = hp_next_address(&one) >= planned->function.range.end;
    }
    site->address = plan->entry;
    site->size = (uint8_t)size;
    if (!planned->displaced.count || planned->displaced.items[0].size < size)
        site->flags |= HP_SITE_SPLIT;
    if (!plan->why_not_displaced &&
        !hp_can_displace(planned->displaced.items, planned->displaced.count))
        plan->why_not_displaced = "its first instructions cannot be moved";
    HP_EACH (moved, &planned->displaced)
        if ((moved->flow == HP_FLOW_CALL || moved->flow == HP_FLOW_INDIRECT_CALL) &&
            plan->program->process->has_shadow_stack)
            plan->why_not_displaced = "it begins with a call, and the process has a shadow stack";
    return hp_read_original(plan->program, site->address, site->original, size);
}

/* A split jump across two pages could be half written when we die. */
static bool is_writable_at_once(planner *plan, uint64_t entry) {
    hp_instruction first;
    return entry % HP_PAGE + HP_JUMP_SIZE <= HP_PAGE ||
           (entry % HP_PAGE != HP_PAGE - 1 && hp_instruction_at(plan->program, entry, &first) &&
            first.size >= HP_JUMP_SIZE);
}

static hp_error *use_springboard(planner *plan, hp_entry_plan *planned, uint64_t springboard,
                                 hp_site *hop) {
    *hop = (hp_site){.kind = HP_SITE_HOP, .inode = planned->site.inode};
    HP_TRY(take_displaced(plan, planned, HP_SHORT_JUMP_SIZE, hop));
    (void)hp_encode_short_jump(hop->address, springboard, hop->patched);
    planned->site.address = springboard;
    planned->site.size = HP_JUMP_SIZE;
    planned->site.flags = HP_SITE_IN_PADDING;
    return hp_read_original(plan->program, springboard, planned->site.original, HP_JUMP_SIZE);
}

static hp_error *choose_form(planner *plan, hp_entry_plan *planned, const hp_ranges *pieces,
                             hp_site *hop) {
    const char *name = planned->name;
    uint64_t entry = plan->entry;
    arrivals found;
    HP_TRY(find_arrivals(plan, planned, pieces, &found));
    uint64_t end = planned->function.range.end;
    if (end < entry + HP_JUMP_SIZE)
        end = padding_after(plan, &planned->function).end;
    uint64_t limit = hp_min(end, found.from_outside);
    bool fits = limit >= entry + HP_JUMP_SIZE && is_writable_at_once(plan, entry);
    bool short_fits = hp_min(limit, found.from_within) >= entry + HP_SHORT_JUMP_SIZE &&
                      entry % HP_PAGE != HP_PAGE - 1;
    bool is_clear = found.from_within >= entry + HP_JUMP_SIZE;
    uint64_t springboard = !(fits && is_clear) && short_fits ? find_springboard(plan, planned) : 0;
    if (springboard) {
        HP_TRY(use_springboard(plan, planned, springboard, hop));
    } else if (fits) {
        HP_TRY(take_displaced(plan, planned, HP_JUMP_SIZE, &planned->site));
        if (!is_clear) {
            plan->why_not_displaced = "it branches into its own first bytes";
            planned->zone |= HP_ZONE_ALWAYS;
        }
    } else if (end < entry + HP_JUMP_SIZE) {
        return hp_refuse("%s is too short for a jump: %zu bytes lie before its neighbour, and no "
                         "padding is near; redirect its call sites instead",
                         name, (size_t)(end - entry));
    } else if (limit < entry + HP_JUMP_SIZE) {
        return hp_refuse("other code may jump to %s, within the bytes that a jump would overwrite; "
                         "redirect its call sites instead",
                         hp_describe(plan->program, limit));
    } else {
        return hp_refuse(
            "the entry of %s lies across two pages, where it cannot be written at once", name);
    }
    if (found.loops_to_entry && planned->is_wrapped)
        return hp_refuse("%s cannot be wrapped: it loops back to its first instruction, and would "
                         "enter the wrapper on every round",
                         name);
    return NULL;
}

static hp_error *plan_entry(planner *plan, hp_entry_plan *planned, hp_site *hop) {
    plan->entry = jump_address(plan->program, planned);
    plan->why_not_displaced = NULL;
    planned->zone = HP_ZONE_APPLY;
    HP_TRY(hp_function_pieces(plan->program, &planned->function, &planned->pieces));
    hp_ranges_merge(&planned->pieces);
    HP_TRY(choose_form(plan, planned, &planned->pieces, hop));
    const hp_module *module = planned->function.module;
    bool is_split = hop->size || planned->site.flags & HP_SITE_SPLIT;
    if (module && module->image->has_go_code && is_split &&
        !(planned->displaced.count && planned->displaced.items[0].is_go_stack_check && !hop->size))
        return hp_refuse(
            "a preempted goroutine, which no stack shows, could be within the first bytes of %s; "
            "redirect its call sites instead",
            planned->name);
    if (plan->why_not_displaced)
        planned->displaced.count = 0;
    if (plan->why_not_displaced && (planned->is_wrapped || plan->site_count > 1 || hop->size))
        return hp_refuse("%s can only be replaced by a patch of that one site, and not wrapped: %s",
                         planned->name, plan->why_not_displaced);
    return NULL;
}

/* One pass over each module finds the references to all of its entries, and to their clones. */
static hp_error *find_references(planner *plan, hp_module *module) {
    hp_ranges targets = {0};
    HP_EACH (planned, plan->entries) {
        const hp_function *function = &planned->function;
        if (function->module != module)
            continue;
        HP_PUSH(
            plan->program->arena, &targets,
            (hp_range){function->range.start, jump_address(plan->program, planned) + HP_JUMP_SIZE});
        const hp_symbol *named = planned->symbol ? planned->symbol : function->symbol;
        for (const hp_symbol *other = NULL;
             named && (other = hp_symtab_family(hp_module_symtab(plan->program, module),
                                                named->name, other));)
            if (hp_symbol_is_clone_of(other, named))
                HP_PUSH(plan->program->arena, &targets, hp_span(module->bias + other->address, 1));
    }
    hp_ranges_merge(&targets);
    return targets.count
               ? hp_find_references(plan->program, module, &targets, false, plan->references)
               : NULL;
}

hp_error *hp_plan_function_entries(hp_program *program, const hp_records *records,
                                   hp_entry_plans *entries, size_t site_count,
                                   hp_references *references) {
    planner plan = {program, records, entries, site_count, .references = references};
    HP_EACH (entry, entries)
        if (!hp_size(entry->function.range))
            HP_TRY(discover_bounds(&plan, entry));
    HP_EACH (module, &program->modules)
        HP_TRY(find_references(&plan, module));
    HP_EACH (entry, entries)
        HP_TRY(plan_entry(&plan, entry, &entry->hop));
    return NULL;
}
