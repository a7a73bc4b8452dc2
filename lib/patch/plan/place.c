/* Where a patch's memory goes: within reach of its sites, and where it lay before if it can. */
#include "patch/plan/plan.h"
#include "patch/record/dependencies.h"

#include <string.h>

/* Sites share an area only while that leaves a wide choice of addresses. */
#define MIN_WINDOW (UINT64_C(1) << 30)

static bool needs_area(const hp_planned *planned) {
    hp_site_kind kind = planned->site.kind;
    return kind == HP_SITE_ENTRY || kind == HP_SITE_CALL || kind == HP_SITE_NOP ||
           ((kind == HP_SITE_JUMP || kind == HP_SITE_BRANCH) && planned->edit->action == HP_SET);
}

static hp_error *join_area(hp_plan *plan, hp_planned *planned) {
    hp_range reach = hp_reach(planned->site.address);
    HP_EACH (moved, &planned->displaced)
        if (moved->pc_relative)
            reach = hp_intersect(reach, hp_reach(moved->target));
    for (planned->area = 0; planned->area < plan->areas.count; planned->area++)
        if (hp_size(hp_intersect(plan->areas.items[planned->area].window, reach)) >= MIN_WINDOW)
            break;
    if (planned->area == plan->areas.count)
        HP_PUSH(plan->arena, &plan->areas, (hp_area){.window = reach});
    hp_area *area = &plan->areas.items[planned->area];
    area->window = hp_intersect(area->window, reach);
    area->near = area->near ? area->near : planned->site.address;
    return NULL;
}

static hp_error *form_areas(hp_plan *plan) {
    hp_area first = {.window =
                         plan->request.object ? plan->link.window : (hp_range){0, UINT64_MAX}};
    const char *tightest = plan->link.tightest_symbol;
    HP_EACH (planned, &plan->sites) {
        if (planned->value.in_patch && planned->site.kind == HP_SITE_DISPLACEMENT) {
            first.window = hp_intersect(first.window, hp_reach(planned->site.address));
            tightest = planned->edit->place;
        }
    }
    if (!hp_size(first.window))
        return hp_refuse(
            "no address is within 2 GiB of all that the patch refers to directly, such as "
            "%s; compile it with -fPIC",
            tightest);
    plan->areas.count = 0;
    HP_PUSH(plan->arena, &plan->areas, first);
    HP_EACH (planned, &plan->sites)
        if (needs_area(planned))
            HP_TRY(join_area(plan, planned));
    HP_EACH (area, &plan->areas) {
        uint64_t site = plan->sites.items[0].site.address;
        if (!area->near)
            area->near = hp_contains(area->window, site)
                             ? site
                             : area->window.start + hp_size(area->window) / 2;
        area->range.start = hp_align_down(area->near, HP_PAGE);
    }
    return NULL;
}

/* The old code is kept, and threads may still be in it, so the new must equal it byte for byte. */
static bool can_reuse(hp_plan *plan, const hp_record *old) {
    HP_SCRATCH(scratch);
    bool has_no_code =
        !plan->request.object && !hp_size(plan->record->header.pads) && !old->header.stack_top;
    if (old->is_on || old->sealed.count != plan->areas.count ||
        (!has_no_code && memcmp(old->header.hash, plan->request.hash, HP_HASH_SIZE) != 0))
        return false;
    for (size_t i = 0; i < plan->areas.count; i++)
        plan->areas.items[i].range.start =
            i ? old->sealed.items[i].range.start : old->header.region.start;
    if (!hp_succeeded(hp_assemble(plan)) ||
        plan->record->header.region.end != old->header.region.end ||
        plan->record->header.workspace.start != old->header.workspace.start)
        return false;
    if (!has_no_code && !hp_has_same_dependencies(old, plan->record))
        return false;
    HP_EACH (area, &plan->areas) {
        uint8_t *found = hp_allocate(&scratch, area->code.size, 1);
        if (!found ||
            hp_read_some(plan->program->process, area->code.address, found, area->code.size) !=
                area->code.size ||
            memcmp(found, area->code.bytes, area->code.size) != 0)
            return false;
    }
    return true;
}

static hp_error *find_room(hp_plan *plan, const uint64_t *sizes) {
    hp_ranges taken = {0};
    for (size_t i = 0; i < plan->areas.count; i++) {
        hp_area *area = &plan->areas.items[i];
        if (!hp_find_room(&plan->program->process->mappings, &taken, area->window, area->near,
                          sizes[i], &area->range.start))
            return hp_refuse("the process has no %zu KiB of free address space within 2 GiB of %s",
                             (size_t)(sizes[i] >> 10), hp_describe(plan->program, area->near));
        HP_PUSH(plan->arena, &taken, hp_span(area->range.start, sizes[i]));
    }
    return hp_assemble(plan);
}

hp_error *hp_plan_place(hp_plan *plan) {
    /* A first assembly, at the sites themselves, gives code to analyse; the next gives sizes. */
    HP_TRY(form_areas(plan));
    if (!plan->record) {
        HP_TRY(hp_assemble(plan));
        HP_TRY(hp_hand_over_registers(plan));
    }
    HP_TRY(hp_assemble(plan));
    uint64_t *sizes = NULL;
    HP_NEW(plan->arena, sizes, plan->areas.count);
    for (size_t i = 0; i < plan->areas.count; i++)
        sizes[i] = hp_size(plan->areas.items[i].range);
    plan->reused = NULL;
    HP_EACH (record, plan->records) {
        if (can_reuse(plan, *record)) {
            plan->reused = *record;
            return NULL;
        }
    }
    return find_room(plan, sizes);
}
