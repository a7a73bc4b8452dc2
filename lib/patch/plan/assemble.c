/* Puts a patch's memory together for the addresses in its areas:
 *
 *   read-write:    control, links, the patch's data, a guard, a stack for calls into the target
 *   read-execute:  header, the patch's code and constants, pads, unwind tables; the record's body;
 *                  a workspace for stubs */
#include "patch/plan/plan.h"
#include "patch/record/dependencies.h"

#include <string.h>

#define CALL_STACK_SIZE (UINT64_C(256) << 10)
#define STACK_GUARD_SIZE (UINT64_C(64) << 10)

enum {
    WRITER_STEPS_PER_SITE = 32,
    SPARE_WRITER_STEPS = 256,
    SPARE_BODY = 1024
};

static hp_error *add_code_zones(hp_plan *plan, hp_record *record, hp_range text) {
    const uint64_t both = HP_ZONE_APPLY | HP_ZONE_REVERT;
    HP_EACH (zone, &plan->zones)
        HP_PUSH(plan->arena, &record->zones, *zone);
    if (plan->parking_spots.count || plan->request.unload_hooks.count)
        HP_PUSH(plan->arena, &record->zones, (hp_zone){text, HP_ZONE_REVERT});
    if (!plan->parking_spots.count)
        return NULL;
    /* A thread in a pad has chosen between old and new, unless it is parked. */
    hp_range rest = {record->header.parking.end, record->header.pads.end};
    HP_EACH (spot, &plan->parking_spots) {
        HP_PUSH(plan->arena, &record->zones, (hp_zone){{rest.start, spot->start}, both});
        rest.start = spot->end;
    }
    HP_PUSH(plan->arena, &record->zones, (hp_zone){rest, both});
    for (size_t i = 1; i < plan->areas.count; i++)
        HP_PUSH(plan->arena, &record->zones, (hp_zone){plan->areas.items[i].range, both});
    return NULL;
}

static hp_error *describe_code(hp_plan *plan, hp_record *record) {
    const hp_object *object = plan->request.object;
    for (uint32_t i = 0; i < object->symbols.count; i++) {
        const hp_object_symbol *symbol = &object->symbols.items[i];
        const hp_binding *binding = &plan->link.symbols[i].binding;
        hp_range range = hp_span(hp_link_address(&plan->link, (hp_pointer){i, 0}), symbol->size);
        if (symbol->type == STT_FUNC && symbol->section)
            HP_PUSH(plan->arena, &record->functions, (hp_label){range, symbol->name});
        if (binding->is_bound && range.start == HP_CONTROL_FIELD(record, shadow_root))
            record->header.holds_shadow_root = true;
    }
    HP_SORT(&record->functions, hp_compare_starts);
    HP_EACH (hook, &plan->request.unload_hooks)
        HP_PUSH(plan->arena, &record->unload_hooks, hp_link_address(&plan->link, *hook));
    return NULL;
}

static hp_error *add_facts(hp_plan *plan, hp_record *record) {
    const hp_request *request = &plan->request;
    if (request->build_id) {
        HP_PUSH(plan->arena, &record->facts, (hp_fact){HP_FACT_MODULE, .value = {request->module}});
        HP_PUSH(plan->arena, &record->facts,
                (hp_fact){HP_FACT_BUILD_ID, .value = {request->build_id}});
    }
    HP_EACH (cve, &request->cves)
        HP_PUSH(plan->arena, &record->facts, (hp_fact){HP_FACT_CVE, .value = {*cve}});
    HP_EACH (fact, &plan->occupants)
        HP_PUSH(plan->arena, &record->facts, *fact);
    return NULL;
}

static void lay_out_data(hp_plan *plan, hp_header *header) {
    hp_buffer *data = &plan->data;
    hp_link *link = &plan->link;
    hp_control control = {.off = 1, .selector = header->region.start + offsetof(hp_control, on)};
    *data = (hp_buffer){.arena = plan->arena, .address = header->region.start};
    hp_put(data, &control, sizeof control);
    HP_EACH (planned, &plan->sites)
        planned->site.links = planned->has_gate ? hp_put(data, NULL, 2 * sizeof(uint64_t)) : 0;
    if (plan->request.object) {
        hp_pad_to(data, link->data_alignment);
        link->region = header->region.start;
        link->data = hp_put(data, NULL, link->data_size);
    }
    /* Code that stays on a stack has unwind tables to register. */
    bool makes_calls = plan->request.object != NULL;
    HP_EACH (planned, &plan->sites)
        makes_calls = makes_calls || planned->preservation.callers.count ||
                      planned->preservation.realigns || planned->edit->action == HP_CALL_TO;
    plan->stack_guard =
        hp_span(hp_align_up(hp_here(data), HP_PAGE), makes_calls ? STACK_GUARD_SIZE : 0);
    header->address = plan->stack_guard.end + (makes_calls ? CALL_STACK_SIZE : 0);
    header->stack_top = makes_calls ? header->address : 0;
}

static hp_error *emit_pads(hp_plan *plan, hp_record *record, hp_buffer *frames) {
    hp_header *header = &record->header;
    hp_pads pads = {&plan->areas.items[0].code, frames};
    hp_gatekeeper keeper = {0};
    plan->parking_spots.count = 0;
    header->pads.start = hp_here(pads.code);
    HP_EACH (planned, &plan->sites) {
        if (planned->has_gate && !keeper.park)
            keeper = hp_emit_gatekeeper(&pads, HP_CONTROL_FIELD(record, hold),
                                        HP_CONTROL_FIELD(record, selector));
        HP_TRY(hp_encode_site(plan, planned, &pads, &keeper));
        HP_PUSH(plan->arena, &record->sites, planned->site);
        if (planned->hop.size)
            HP_PUSH(plan->arena, &record->sites, planned->hop);
    }
    if (plan->request.object)
        HP_TRY(hp_link_emit_thunks(&plan->link, &pads));
    header->parking = (hp_range){keeper.park, keeper.decide};
    header->pads.end = hp_here(pads.code);
    return NULL;
}

static hp_error *link_patch(hp_plan *plan) {
    const hp_link *link = &plan->link;
    hp_buffer *code = &plan->areas.items[0].code;
    HP_TRY(hp_arena_check(plan->arena));
    HP_TRY(hp_link_emit(link, code->bytes + (link->code - code->address),
                        plan->data.bytes + (link->data - plan->data.address),
                        code->bytes + (link->frames - code->address)));
    HP_EACH (planned, &plan->sites)
        if (planned->edit->action == HP_WRAP)
            hp_put_at(&plan->data, hp_value_of(plan, planned->second), &planned->old_code,
                      sizeof(uint64_t));
    return NULL;
}

static hp_error *finish_record(hp_plan *plan, hp_record *record) {
    HP_SCRATCH(scratch);
    hp_header *header = &record->header;
    HP_EACH (area, &plan->areas) {
        hp_sealed sealed = {hp_span(area->code.address, area->code.size), {area->code.bytes}};
        HP_PUSH(plan->arena, &record->sealed, sealed);
        area->range.end = hp_align_up(hp_here(&area->code), HP_PAGE);
    }
    HP_TRY(add_code_zones(plan, record, hp_span(plan->link.code, plan->link.text_size)));
    header->body.start = hp_align_up(record->sealed.items[0].range.end, 8);
    hp_header stored;
    hp_buffer body;
    HP_TRY(hp_record_encode(&scratch, record, &stored, &body));
    header->body = stored.body;
    size_t room =
        hp_writer_stub_size(SPARE_WRITER_STEPS + WRITER_STEPS_PER_SITE * record->sites.count);
    header->workspace =
        hp_span(hp_align_up(header->body.end + SPARE_BODY, HP_PAGE), hp_align_up(room, HP_PAGE));
    header->region.end = plan->areas.items[0].range.end = header->workspace.end;
    return NULL;
}

hp_error *hp_assemble(hp_plan *plan) {
    hp_record *record = NULL;
    HP_NEW(plan->arena, record, 1);
    hp_header *header = &record->header;
    hp_link *link = &plan->link;
    header->name.text = plan->request.name;
    header->description.text = plan->request.description;
    memcpy(header->hash, plan->request.hash, sizeof header->hash);
    header->region.start = plan->areas.items[0].range.start;
    lay_out_data(plan, header);

    HP_EACH (area, &plan->areas)
        area->code = (hp_buffer){.arena = plan->arena, .address = area->range.start};
    hp_buffer *code = &plan->areas.items[0].code;
    code->address = header->address + sizeof *header;
    hp_pad_to(code, hp_max(link->code_alignment, 1));
    link->code = hp_put(code, NULL, link->code_size);
    hp_buffer frames = {.arena = plan->arena};
    HP_TRY(emit_pads(plan, record, &frames));
    hp_pad_to(code, 8);
    link->frames = hp_put(code, NULL, link->frames_size);
    hp_put(code, frames.bytes, frames.size);
    header->frames = (hp_range){link->frames, hp_here(code)};
    hp_put(code, NULL, 8); /* ends the unwind tables */
    if (plan->request.object) {
        HP_TRY(link_patch(plan));
        HP_TRY(describe_code(plan, record));
    }
    HP_TRY(add_facts(plan, record));
    HP_TRY(hp_collect_dependencies(plan->program, plan->records, plan->request.object ? link : NULL,
                                   record));
    HP_TRY(finish_record(plan, record));
    plan->record = record;
    return hp_arena_check(plan->arena);
}
