/* Where a patch's memory goes: within reach of its sites, and where it lay before if it can. */
#include "base/debug.h"
#include "patch/layout/layout.h"
#include "patch/record/dependencies.h"

#include <inttypes.h>
#include <string.h>

/* Whether the site gets a direct jump or call to the patch's memory. */
static bool needs_area(const hp_planned *planned) {
    hp_holder holder = hp_traits_of(planned)->holder;
    return holder == HP_IN_NEW_JUMP ||
           (holder == HP_IN_TARGET && (planned->gate || planned->edit->action == HP_SET));
}

/* Sites share an area only while that leaves a wide choice of addresses. */
static hp_error *join_area(hp_arena *arena, const hp_planned *planned, hp_areas *areas,
                           size_t *index) {
    hp_range reach = hp_reach(planned->site.address);
    HP_EACH (moved, &planned->displaced)
        if (moved->pc_relative)
            reach = hp_intersect(reach, hp_reach_of_operand(moved->target));
    for (*index = 0; *index < areas->count; ++*index)
        if (hp_size(hp_intersect(areas->items[*index].window, reach)) >= HP_MIN_PLACEMENT_WINDOW)
            break;
    if (*index == areas->count)
        HP_PUSH(arena, areas, (hp_area){.window = reach});
    hp_area *area = &areas->items[*index];
    area->window = hp_intersect(area->window, reach);
    area->near = area->near ? area->near : planned->site.address;
    return NULL;
}

/* No veneer can extend a reference to data, so those limit where the patch itself may lie. */
static hp_error *find_main_window(const hp_blueprint *blueprint, hp_range *window) {
    const char *tightest = blueprint->link->tightest_symbol;
    *window = blueprint->request->object ? blueprint->link->window : (hp_range){0, UINT64_MAX};
    HP_EACH (planned, blueprint->sites) {
        if (planned->values.first.in_patch && hp_traits_of(planned)->holder == HP_IN_DISPLACEMENT) {
            *window = hp_intersect(*window, hp_reach_of_operand(planned->site.address));
            tightest = planned->edit->place;
        }
        /* Its pads jump back into the function, where every register may be in use. */
        if (HP_FAR_JUMP_NEEDS_REGISTER && planned->gate == HP_GATE_MID_FUNCTION) {
            hp_range reach = hp_reach(planned->site.address);
            uint64_t destination = planned->values.first.number;
            *window = hp_intersect(*window, reach);
            if (!planned->values.first.in_patch && hp_contains(reach, destination))
                *window = hp_intersect(*window, hp_reach(destination));
            tightest = planned->edit->place;
        }
    }
    if (!hp_size(*window))
        return hp_refuse("no address is within reach of all that the patch refers to "
                         "directly, such as %s; compile it with -fPIC",
                         tightest);
    return NULL;
}

hp_error *hp_form_areas(const hp_blueprint *blueprint, hp_placement *placement) {
    hp_arena *arena = blueprint->program->arena;
    const hp_planned_list *sites = blueprint->sites;
    hp_area first = {0};
    HP_ASSERT(sites->count > 0);
    HP_TRY(find_main_window(blueprint, &first.window));
    *placement = (hp_placement){0};
    HP_NEW(arena, placement->area_of_site, sites->count);
    HP_PUSH(arena, &placement->areas, first);
    for (size_t i = 0; i < sites->count; i++)
        if (needs_area(&sites->items[i]))
            HP_TRY(
                join_area(arena, &sites->items[i], &placement->areas, &placement->area_of_site[i]));
    HP_EACH (area, &placement->areas) {
        uint64_t site = sites->items[0].site.address;
        if (!area->near)
            area->near = hp_contains(area->window, site)
                             ? site
                             : area->window.start + hp_size(area->window) / 2;
        area->range.start = hp_align_down(area->near, hp_page_size());
    }
    return NULL;
}

static bool is_in_target(const hp_process *process, const hp_buffer *code) {
    HP_SCRATCH(scratch);
    uint8_t *found = hp_allocate(&scratch, code->size, 1);
    return found && hp_read_some(process, code->address, found, code->size) == code->size &&
           memcmp(found, code->bytes, code->size) == 0;
}

/* Threads may still be in a reverted patch's code, so the new code must equal it byte for byte.
 * This assembles the patch at the old one's addresses to find out. */
static bool can_reuse(const hp_blueprint *blueprint, hp_placement *placement,
                      const hp_record *old) {
    const hp_request *request = blueprint->request;
    hp_areas *areas = &placement->areas;
    bool has_no_code =
        !request->object && !hp_size(placement->record->header.pads) && !old->header.stack_top;
    if (old->is_on || old->is_wanted || old->header.status.preparation == HP_CONSTRUCTING ||
        old->sealed.count != areas->count ||
        (!has_no_code && memcmp(old->header.hash, request->hash, HP_HASH_SIZE) != 0))
        return false;
    for (size_t i = 0; i < areas->count; i++)
        areas->items[i].range.start =
            i ? old->sealed.items[i].range.start : old->header.region.start;
    if (!hp_succeeded(hp_assemble(blueprint, placement)) ||
        placement->record->header.address != old->header.address ||
        placement->record->header.region.end != old->header.region.end ||
        placement->record->header.workspace.start != old->header.workspace.start ||
        (!has_no_code && !hp_has_same_dependencies(old, placement->record)))
        return false;
    HP_EACH (area, areas)
        if (!is_in_target(blueprint->program->process, &area->code))
            return false;
    return true;
}

static hp_error *find_room(const hp_blueprint *blueprint, const uint64_t *sizes, hp_areas *areas) {
    hp_program *program = blueprint->program;
    hp_ranges taken = {0};
    HP_TRY(hp_planned_memory(program->arena, blueprint->records, &taken));
    HP_TRY(hp_add_modules_with_holes(program, &taken));
    for (size_t i = 0; i < areas->count; i++) {
        hp_area *area = &areas->items[i];
        if (!hp_find_room(&program->process->mappings, &taken, area->window, area->near, sizes[i],
                          &area->range.start))
            return hp_refuse(
                "the process has no %zu KiB of free address space within " HP_REACH_TEXT " of %s",
                (size_t)(sizes[i] >> 10), hp_describe(program, area->near));
        hp_debug("%" PRIu64 " KiB for %s go to %#" PRIx64 ", near %s", sizes[i] >> 10,
                 i ? "veneers" : "the patch", area->range.start, hp_describe(program, area->near));
        HP_PUSH(program->arena, &taken, hp_span(area->range.start, sizes[i]));
    }
    return NULL;
}

hp_error *hp_choose_addresses(const hp_blueprint *blueprint, hp_placement *placement) {
    uint64_t *sizes = NULL;
    /* Sizes do not depend on addresses, so the assembly at the provisional ones gives them. */
    HP_ASSERT(placement->record != NULL);
    HP_NEW(blueprint->program->arena, sizes, placement->areas.count);
    for (size_t i = 0; i < placement->areas.count; i++)
        sizes[i] = hp_size(placement->areas.items[i].range);
    HP_EACH (record, blueprint->records) {
        if (can_reuse(blueprint, placement, *record)) {
            placement->reused = *record;
            return NULL;
        }
    }
    HP_TRY(find_room(blueprint, sizes, &placement->areas));
    return hp_assemble(blueprint, placement);
}
