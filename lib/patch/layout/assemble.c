/* Puts a patch's memory together for the addresses in its areas:
 *
 *   read-write:    control, links, the patch's data, counters, a guard, a stack for calls
 *   read-execute:  header, the patch's code and constants, pads, unwind tables; the record's body;
 *                  a workspace for stubs */
#include "patch/layout/layout.h"
#include "patch/record/dependencies.h"
#include "patch/sites/encode.h"
#include "runtime/go.h"

#include <string.h>

#define CALL_STACK_SIZE (UINT64_C(256) << 10)
#define STACK_GUARD_SIZE (UINT64_C(64) << 10)
#define COUNTERS_SIZE_MAX (UINT64_C(8) << 20)

enum {
    WRITER_STEPS_PER_SITE = 32,
    SPARE_WRITER_STEPS = 256,
    SPARE_BODY = 1024,
    COUNTER_ORDER = 10,
    COUNTER_ALIGNMENT = 128 /* processors fetch cache lines in pairs */
};

/* A word of the patch's data that tells a wrapper where the old code is. */
typedef struct {
    uint64_t address, old_code;
} wrapper_pointer;

typedef struct {
    hp_arena *arena;
    const hp_blueprint *blueprint;
    hp_placement *placement;
    hp_record *record;
    uint64_t links;          /* the address of the first gated site's words */
    hp_counter counter;      /* of the first site that is counted; all zero if none is */
    hp_ranges parking_spots; /* of the entries' gates */
    HP_VECTOR(wrapper_pointer) wrapper_pointers;
} assembly;

static hp_error *add_zones(const assembly *self) {
    const uint64_t both = HP_ZONE_APPLY | HP_ZONE_REVERT;
    const hp_link *link = self->blueprint->link;
    const hp_areas *areas = &self->placement->areas;
    hp_record *record = self->record;
    HP_EACH (zone, self->blueprint->zones)
        HP_PUSH(self->arena, &record->zones, *zone);
    if (self->parking_spots.count || self->blueprint->request->unload_hooks.count)
        HP_PUSH(self->arena, &record->zones,
                (hp_zone){hp_span(link->code, link->text_size), HP_ZONE_REVERT});
    /* A thread that is counting is about to enter the patch's code. */
    if (!self->parking_spots.count && self->counter.first &&
        self->blueprint->request->unload_hooks.count)
        HP_PUSH(self->arena, &record->zones, (hp_zone){record->header.pads, HP_ZONE_REVERT});
    if (!self->parking_spots.count)
        return NULL;
    /* A thread in a pad has already chosen between old and new code, unless it is parked. */
    hp_range rest = {record->header.parking.end, record->header.pads.end};
    HP_EACH (spot, &self->parking_spots) {
        HP_PUSH(self->arena, &record->zones, (hp_zone){{rest.start, spot->start}, both});
        rest.start = spot->end;
    }
    HP_PUSH(self->arena, &record->zones, (hp_zone){rest, both});
    for (size_t i = 1; i < areas->count; i++)
        HP_PUSH(self->arena, &record->zones, (hp_zone){areas->items[i].range, both});
    return NULL;
}

/* Code that can be on a thread's stack may need calls into the target, which need a stack. */
static bool needs_stack(const hp_blueprint *blueprint) {
    HP_EACH (planned, blueprint->sites)
        if (hp_needs_thunk(&planned->preservation) || planned->edit->action == HP_CALL_TO)
            return true;
    return blueprint->request->object != NULL;
}

/* A table with a column for each counted site. A running thread keeps to one of its rows. */
static void lay_out_counters(assembly *self) {
    hp_buffer *data = &self->placement->data;
    uint64_t row = 0;
    uint8_t order = COUNTER_ORDER;
    HP_EACH (planned, self->blueprint->sites)
        row += planned->site.is_counted ? sizeof(uint64_t) : 0;
    if (!row)
        return;
    row = hp_align_up(row, COUNTER_ALIGNMENT);
    while (order > 1 && row << order > COUNTERS_SIZE_MAX)
        order--;
    hp_pad_to(data, COUNTER_ALIGNMENT);
    self->counter = (hp_counter){hp_put(data, NULL, row << order), (uint32_t)row, order};
}

static void lay_out_data(assembly *self) {
    hp_placement *placement = self->placement;
    hp_header *header = &self->record->header;
    hp_buffer *data = &placement->data;
    hp_link *link = self->blueprint->link;
    hp_control control = {.off = 1, .selector = header->region.start + offsetof(hp_control, on)};
    *data = (hp_buffer){.arena = self->arena, .address = header->region.start};
    hp_put(data, &control, sizeof control);
    self->links = hp_here(data);
    HP_EACH (planned, self->blueprint->sites)
        if (planned->gate)
            hp_put(data, NULL, HP_SITE_LINKS_SIZE);
    if (self->blueprint->request->object) {
        hp_pad_to(data, link->data_alignment);
        link->region = header->region.start;
        link->data = hp_put(data, NULL, link->data_size);
    }
    lay_out_counters(self);
    bool has_stack = needs_stack(self->blueprint);
    placement->stack_guard =
        hp_span(hp_align_up(hp_here(data), hp_page_size()), has_stack ? STACK_GUARD_SIZE : 0);
    header->address = placement->stack_guard.end + (has_stack ? CALL_STACK_SIZE : 0);
    header->stack_top = has_stack ? header->address : 0;
}

static hp_error *add_site(assembly *self, const hp_encoder *encoder, const hp_planned *planned) {
    hp_encoded encoded;
    HP_TRY(hp_encode_site(encoder, planned, &encoded));
    if (encoded.site.is_counted) {
        hp_counter counter = encoder->counter;
        uint64_t last_row = ((uint64_t)counter.stride << counter.order) - counter.stride;
        HP_PUSH(self->arena, &self->record->facts,
                (hp_fact){HP_FACT_COUNTER, .shape = counter.stride, .value = {""},
                          .range = hp_span(counter.first, last_row + sizeof(uint64_t)),
                          .identity = self->record->sites.count});
    }
    HP_PUSH(self->arena, &self->record->sites, encoded.site);
    if (encoded.hop.size)
        HP_PUSH(self->arena, &self->record->sites, encoded.hop);
    if (planned->gate == HP_GATE_AT_ENTRY)
        HP_PUSH(self->arena, &self->parking_spots, hp_gate_parking_spot(encoded.site.gate));
    if (encoded.old_code)
        HP_PUSH(self->arena, &self->wrapper_pointers,
                (wrapper_pointer){hp_value_of(encoder->link, planned->values.second),
                                  encoded.old_code});
    return NULL;
}

static bool patches_go(const hp_blueprint *blueprint) {
    HP_EACH (planned, blueprint->sites)
        if (planned->gate && hp_is_go_code(blueprint->program, planned->site.address))
            return true;
    return false;
}

static hp_error *emit_pads(assembly *self, hp_buffer *frames) {
    const hp_blueprint *blueprint = self->blueprint;
    hp_placement *placement = self->placement;
    hp_record *record = self->record;
    hp_pads pads = {&placement->areas.items[0].code, frames};
    hp_gatekeeper keeper = {0};
    hp_encoder encoder = {.program = blueprint->program,
                          .link = blueprint->link,
                          .keeper = &keeper,
                          .links = self->links,
                          .counter = self->counter,
                          .pads = &pads,
                          .data = &placement->data};
    hp_pad_to(pads.code, HP_INSTRUCTION_ALIGNMENT);
    record->header.pads.start = hp_here(pads.code);
    for (size_t i = 0; i < blueprint->sites->count; i++) {
        const hp_planned *planned = &blueprint->sites->items[i];
        if (planned->gate && !keeper.park)
            keeper = hp_emit_gatekeeper(&pads, HP_CONTROL_FIELD(record, hold),
                                        HP_CONTROL_FIELD(record, selector), patches_go(blueprint));
        encoder.nearby = &placement->areas.items[placement->area_of_site[i]].code;
        HP_TRY(add_site(self, &encoder, planned));
        encoder.links += planned->gate ? HP_SITE_LINKS_SIZE : 0;
        encoder.counter.first += planned->site.is_counted ? sizeof(uint64_t) : 0;
    }
    if (blueprint->request->object)
        HP_TRY(hp_link_emit_thunks(blueprint->link, &pads));
    record->header.parking = (hp_range){keeper.park, keeper.decide};
    record->header.pads.end = hp_here(pads.code);
    return NULL;
}

static hp_error *lay_out_code(assembly *self) {
    hp_header *header = &self->record->header;
    hp_link *link = self->blueprint->link;
    HP_EACH (area, &self->placement->areas)
        area->code = (hp_buffer){.arena = self->arena, .address = area->range.start};
    hp_buffer *code = &self->placement->areas.items[0].code;
    code->address = header->address + sizeof *header;
    hp_pad_to(code, hp_max(link->code_alignment, 1));
    link->code = hp_put(code, NULL, link->code_size);
    hp_buffer frames = {.arena = self->arena};
    HP_TRY(emit_pads(self, &frames));
    hp_pad_to(code, sizeof(uint64_t));
    link->frames = hp_put(code, NULL, link->frames_size);
    hp_put(code, frames.bytes, frames.size);
    header->frames = (hp_range){link->frames, hp_here(code)};
    hp_put(code, NULL, sizeof(uint64_t)); /* an entry of length 0 ends the unwind tables */
    return NULL;
}

static hp_error *link_patch(const assembly *self) {
    const hp_link *link = self->blueprint->link;
    hp_buffer *code = &self->placement->areas.items[0].code;
    hp_buffer *data = &self->placement->data;
    HP_TRY(hp_arena_check(self->arena));
    HP_TRY(hp_link_emit(link, code->bytes + (link->code - code->address),
                        data->bytes + (link->data - data->address),
                        code->bytes + (link->frames - code->address)));
    HP_EACH (pointer, &self->wrapper_pointers)
        hp_put_at(data, pointer->address, &pointer->old_code, sizeof pointer->old_code);
    return NULL;
}

/* Seals the code, and places the record's body and the workspace behind it. */
static hp_error *finish_record(const assembly *self) {
    HP_SCRATCH(scratch);
    hp_areas *areas = &self->placement->areas;
    hp_record *record = self->record;
    hp_header *header = &record->header;
    HP_EACH (area, areas) {
        hp_sealed sealed = {hp_span(area->code.address, area->code.size), {area->code.bytes}};
        HP_PUSH(self->arena, &record->sealed, sealed);
        area->range.end = hp_align_up(hp_here(&area->code), hp_page_size());
    }
    HP_TRY(add_zones(self));
    header->body.start = hp_align_up(hp_here(&areas->items[0].code), sizeof(uint64_t));
    hp_header stored;
    hp_buffer body;
    HP_TRY(hp_record_encode(&scratch, record, &stored, &body));
    header->body = stored.body;
    size_t room =
        hp_writer_stub_size(SPARE_WRITER_STEPS + WRITER_STEPS_PER_SITE * record->sites.count);
    header->workspace = hp_span(hp_align_up(header->body.end + SPARE_BODY, hp_page_size()),
                                hp_align_up(room, hp_page_size()));
    header->region.end = areas->items[0].range.end = header->workspace.end;
    return NULL;
}

hp_error *hp_assemble(const hp_blueprint *blueprint, hp_placement *placement) {
    const hp_request *request = blueprint->request;
    assembly self = {
        .arena = blueprint->program->arena, .blueprint = blueprint, .placement = placement};
    HP_ASSERT(placement->areas.count > 0);
    HP_NEW(self.arena, self.record, 1);
    hp_header *header = &self.record->header;
    header->name.text = request->name;
    header->description.text = request->description;
    memcpy(header->hash, request->hash, sizeof header->hash);
    header->region.start = placement->areas.items[0].range.start;
    lay_out_data(&self);
    HP_TRY(lay_out_code(&self));
    if (request->object)
        HP_TRY(link_patch(&self));
    HP_TRY(hp_describe_patch(blueprint, self.record));
    HP_TRY(hp_collect_dependencies(blueprint->program, blueprint->records,
                                   request->object ? blueprint->link : NULL, self.record));
    HP_TRY(finish_record(&self));
    placement->record = self.record;
    return hp_arena_check(self.arena);
}
