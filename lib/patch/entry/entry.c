#include "patch/entry/entry.h"

#include "arch/entry.h"
#include "base/debug.h"
#include "patch/entry/arrivals.h"
#include "program/padding.h"
#include "program/resolve.h"
#include "program/shape.h"
#include "runtime/coroutines.h"
#include "runtime/go.h"

#include <string.h>

enum {
    MAX_DISCOVERED_SIZE = 65536
};

typedef struct {
    hp_program *program;
    const hp_records *records;
    hp_entry_plans *entries;
    size_t site_count;
    hp_references *references;
} entry_planner;

static uint64_t jump_address(const hp_program *program, const hp_entry_plan *entry) {
    hp_instruction first;
    uint64_t start = entry->function.range.start;
    return hp_instruction_at(program, start, &first) ? hp_entry_address(&first) : start;
}

/* For a function that no symbol, unwind table or runtime describes. */
static hp_error *discover_bounds(hp_program *program, hp_entry_plan *entry) {
    hp_range range = {entry->address, entry->address};
    if (!hp_follow_code(program, hp_span(range.start, MAX_DISCOVERED_SIZE), &range.end))
        return hp_refuse(
            "no symbol or unwind table describes %s, and its end cannot be found by decoding it",
            entry->name);
    entry->function = (hp_function){.range = range};
    hp_notice(program,
              "no symbol or unwind table describes %s: it is taken for a function of "
              "%zu bytes, with no other way in",
              entry->name, (size_t)hp_size(range));
    return NULL;
}

static bool is_free(const entry_planner *planner, hp_range room) {
    HP_EACH (other, planner->entries)
        if (other->hop.size && hp_overlap(room, hp_span(other->site.address, other->site.size)))
            return false;
    HP_EACH (patched, &planner->program->originals)
        if (hp_overlap(room, patched->range))
            return false;
    return true;
}

/* Patches of one entry share a trampoline, so that they stack. */
static uint64_t shared_trampoline(const entry_planner *planner, uint64_t address) {
    HP_EACH (record, planner->records) {
        const hp_site *site =
            (*record)->is_on ? hp_earlier_trampoline(planner->program, *record, address) : NULL;
        if (site)
            return site->address;
    }
    return 0;
}

/* Leaves `trampoline` at 0 if the entry needs none, or no padding is in reach. */
static hp_error *find_trampoline(const entry_planner *planner, const hp_entry_room *room,
                                 uint64_t *trampoline) {
    HP_SCRATCH(scratch);
    hp_paddings paddings = {0};
    hp_range reach = hp_trampoline_reach(room);
    *trampoline = hp_size(reach) ? shared_trampoline(planner, room->address) : 0;
    if (*trampoline || !hp_size(reach))
        return NULL;
    HP_TRY(hp_find_padding(planner->program, &scratch, reach, &paddings));
    HP_EACH (padding, &paddings) {
        hp_range place = hp_trampoline_in(padding->range, padding->owner, reach.end);
        while (hp_size(place) && !is_free(planner, place))
            place = hp_trampoline_in(padding->range, padding->owner, place.start);
        if (hp_size(place) && hp_contains(reach, place.start)) {
            *trampoline = place.start;
            break;
        }
    }
    return NULL;
}

static hp_error *measure_room(hp_program *program, const hp_function *function, uint64_t address,
                              const hp_arrivals *arrivals, hp_entry_room *room) {
    hp_range bytes = hp_entry_bytes(address);
    *room = (hp_entry_room){.address = address,
                            .is_decoded = true,
                            .end = function->range.end,
                            .must_keep = hp_min(arrivals->from_outside, arrivals->after_call),
                            .would_keep = arrivals->from_within,
                            .has_shadow_stack = program->process->has_shadow_stack};
    if (room->end < bytes.end)
        room->end = hp_padding_after(program, function).end;
    hp_instruction one;
    for (uint64_t at = address; at < hp_min(bytes.end, function->range.end); at += one.size) {
        room->is_decoded = hp_instruction_at(program, at, &one);
        if (!room->is_decoded)
            break;
        HP_PUSH(program->arena, &room->first, one);
    }
    return NULL;
}

static hp_error *check_form(hp_program *program, const char *name, const hp_entry_room *room,
                            const hp_arrivals *arrivals, hp_entry_form form) {
    if (form == HP_ENTRY_TOO_SHORT)
        return hp_refuse("%s is too short for a jump: %zu bytes lie before its neighbour, and no "
                         "padding is near; redirect its call sites instead",
                         name, (size_t)(room->end - room->address));
    if (form == HP_ENTRY_ENTERED_WITHIN && room->must_keep == arrivals->from_outside)
        return hp_refuse("other code may jump to %s, within the bytes that a jump would overwrite; "
                         "redirect its call sites instead",
                         hp_describe(program, room->must_keep));
    if (form == HP_ENTRY_ENTERED_WITHIN)
        return hp_refuse("%s comes back to %s after a call, within the bytes that a jump would "
                         "overwrite, so a coroutine that is suspended in that call would crash; "
                         "redirect its call sites instead",
                         name, hp_describe(program, room->must_keep));
    if (form == HP_ENTRY_ACROSS_PAGES)
        return hp_refuse(
            "the entry of %s lies across two pages, where it cannot be written at once", name);
    return NULL;
}

static hp_error *check_use(const entry_planner *planner, const hp_entry_plan *entry,
                           const hp_entry_room *room, const hp_entry_jump *jump) {
    bool is_hop = jump->form == HP_ENTRY_HOP;
    bool is_unpreemptible = !is_hop && room->first.count && room->first.items[0].is_go_stack_check;
    if ((is_hop || jump->is_split) && !is_unpreemptible &&
        hp_is_go_code(planner->program, room->address))
        return hp_refuse(
            "a preempted goroutine, which no stack shows, could be within the first bytes of %s; "
            "redirect its call sites instead",
            entry->name);
    /* A wrapper runs the old code. So does a gate while it is off, and a patch of several sites is
     * committed through gates. A hop and its trampoline are two sites. */
    if (jump->why_not_displaced && (entry->is_wrapped || planner->site_count > 1 || is_hop))
        return hp_refuse("%s can only be replaced by a patch of that one site, and not wrapped: %s",
                         entry->name, jump->why_not_displaced);
    return NULL;
}

static hp_error *claim_bytes(const hp_program *program, hp_range bytes, hp_site *site) {
    site->address = bytes.start;
    site->size = (uint8_t)hp_size(bytes);
    return hp_read_original(program, site->address, site->original, site->size);
}

static hp_error *fill_sites(const hp_program *program, const hp_entry_jump *jump,
                            uint64_t trampoline, hp_entry_plan *entry) {
    hp_site *at_entry = &entry->site;
    if (jump->form == HP_ENTRY_HOP) {
        at_entry = &entry->hop;
        entry->hop = (hp_site){.kind = HP_SITE_HOP, .inode = entry->site.inode};
        memcpy(entry->hop.patched, jump->hop, sizeof jump->hop);
        entry->site.flags = HP_SITE_IN_PADDING;
        HP_TRY(claim_bytes(program, hp_entry_bytes(trampoline), &entry->site));
    }
    if (jump->is_split)
        at_entry->flags |= HP_SITE_SPLIT;
    return claim_bytes(program, jump->overwritten, at_entry);
}

static hp_error *plan_entry(const entry_planner *planner, hp_entry_plan *entry) {
    hp_program *program = planner->program;
    uint64_t address = jump_address(program, entry);
    uint64_t trampoline = 0;
    hp_arrivals arrivals;
    hp_entry_room room;
    HP_TRY(hp_function_pieces(program, &entry->function, &entry->pieces));
    hp_ranges_merge(&entry->pieces);
    HP_TRY(hp_find_arrivals(program, planner->records, planner->references, entry, address,
                            &arrivals));
    HP_TRY(measure_room(program, &entry->function, address, &arrivals, &room));
    HP_TRY(find_trampoline(planner, &room, &trampoline));
    hp_entry_jump jump = hp_choose_entry_jump(&room, trampoline);
    HP_TRY(check_form(program, entry->name, &room, &arrivals, jump.form));
    if (arrivals.loops_to_entry && entry->is_wrapped)
        return hp_refuse("%s cannot be wrapped: it loops back to its first instruction, and would "
                         "enter the wrapper on every round",
                         entry->name);
    HP_TRY(check_use(planner, entry, &room, &jump));
    entry->zone = HP_ZONE_APPLY | (jump.needs_idle_function ? HP_ZONE_ALWAYS : 0U);
    entry->displaced = room.first;
    entry->displaced.count = jump.why_not_displaced ? 0 : jump.displaced;
    hp_debug("the entry of %s gets a jump of %zu bytes%s%s", entry->name,
             (size_t)hp_size(jump.overwritten), trampoline ? ", to a trampoline at " : "",
             trampoline ? hp_describe(program, trampoline) : "");
    return fill_sites(program, &jump, trampoline, entry);
}

/* One pass over a module finds the references to all of its entries, and to their clones. */
static hp_error *find_references(const entry_planner *planner, hp_module *module) {
    HP_SCRATCH(scratch);
    hp_program *program = planner->program;
    hp_ranges targets = {0};
    HP_EACH (entry, planner->entries) {
        const hp_function *function = &entry->function;
        if (function->module != module)
            continue;
        HP_PUSH(
            &scratch, &targets,
            (hp_range){function->range.start, hp_entry_bytes(jump_address(program, entry)).end});
        const hp_symbol *named = entry->symbol ? entry->symbol : function->symbol;
        for (const hp_symbol *other = NULL;
             named &&
             (other = hp_symtab_family(hp_module_symtab(program, module), named->name, other));)
            if (hp_symbol_is_clone_of(other, named))
                HP_PUSH(&scratch, &targets, hp_span(module->bias + other->address, 1));
    }
    hp_ranges_merge(&targets);
    return targets.count ? hp_find_references(program, module, &targets, HP_FIND_TRANSFERS,
                                              planner->references)
                         : NULL;
}

static void note_coroutines(const entry_planner *planner) {
    const hp_module *searched = NULL;
    HP_EACH (entry, planner->entries) {
        hp_module *module = entry->function.module;
        if (entry != planner->entries->items && module == searched)
            continue;
        searched = module;
        hp_coroutine_sign sign = hp_find_coroutines(planner->program, module);
        if (!sign.module)
            continue;
        hp_standing_notice(
            planner->program,
            hp_format(
                planner->program->arena,
                "%s uses coroutines (%s): a call that is suspended in one ends in the old code",
                sign.module->name, sign.function));
        return;
    }
}

hp_error *hp_plan_function_entries(hp_program *program, const hp_records *records,
                                   hp_entry_plans *entries, size_t site_count,
                                   hp_references *references) {
    const entry_planner planner = {program, records, entries, site_count, references};
    HP_EACH (entry, entries)
        if (!hp_size(entry->function.range))
            HP_TRY(discover_bounds(program, entry));
    HP_EACH (module, &program->modules)
        HP_TRY(find_references(&planner, module));
    HP_EACH (entry, entries)
        HP_TRY(plan_entry(&planner, entry));
    note_coroutines(&planner);
    return NULL;
}
