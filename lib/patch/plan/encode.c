/* The new bytes of one site, and the pads that they lead to. */
#include "patch/plan/plan.h"

#include <string.h>

static hp_error *does_not_fit(hp_plan *plan, const hp_planned *planned, const char *why) {
    hp_function function;
    hp_instructions body = {0};
    size_t index = 0;
    HP_TRY(hp_find_instruction(plan->program, &planned->place, &function, &body, &index));
    return hp_refuse("%s cannot hold %s: %s%s", planned->edit->place,
                     hp_edit_value(plan->arena, planned->edit), why,
                     hp_listing(plan->program, &body, index));
}

/* The target itself, or a veneer to it near the site. The veneer is there in any case, so that
 * sizes do not depend on addresses. */
static uint64_t reachable(hp_plan *plan, const hp_planned *planned, uint64_t target) {
    uint64_t veneer = hp_emit_veneer(&plan->areas.items[planned->area].code, target);
    return hp_contains(hp_reach(planned->site.address), target) ? target : veneer;
}

/* Makes a site that can hold a jump lead to `target`. */
static hp_error *lead_to(hp_plan *plan, const hp_planned *planned, uint64_t target, uint8_t *out) {
    const hp_site *site = &planned->site;
    bool fits = false;
    memcpy(out, site->original, site->size);
    if (site->kind == HP_SITE_FAR)
        fits = hp_encode_immediate(&planned->instruction, (int64_t)target, out);
    else if (site->kind == HP_SITE_ENTRY || site->kind == HP_SITE_NOP)
        fits = hp_encode_jump(site->address, reachable(plan, planned, target), out);
    else
        fits = hp_encode_target(&planned->instruction, reachable(plan, planned, target), out);
    return fits ? NULL : does_not_fit(plan, planned, "a short jump reaches 127 bytes at most");
}

static uint64_t emit_destination(hp_plan *plan, const hp_planned *planned, hp_pads *pads) {
    uint64_t destination = hp_value_of(plan, planned->value);
    if (planned->edit->action == HP_RETURN)
        destination = hp_emit_return_constant(pads->code, (int64_t)destination);
    else if (planned->edit->action == HP_TRAP)
        destination = hp_emit_trap(pads->code);
    else if (planned->edit->action == HP_SKIP)
        destination = hp_emit_return(pads->code);
    else if (planned->edit->action == HP_CALL_TO)
        destination =
            hp_emit_transparent_call(pads, destination, hp_next_address(&planned->instruction));
    if (planned->preservation.callers.count || planned->preservation.realigns)
        destination = hp_emit_preserving_call(pads, &planned->preservation, destination);
    return destination;
}

static hp_error *emit_fallback(hp_plan *plan, hp_planned *planned) {
    hp_site *site = &planned->site;
    const hp_instruction *old = &planned->instruction;
    if (site->kind == HP_SITE_CALL)
        site->fallback = old->target;
    else if (site->kind == HP_SITE_FAR)
        site->fallback = (uint64_t)old->immediate.value;
    else if (site->kind == HP_SITE_NOP)
        site->fallback = hp_next_address(old);
    else if (planned->displaced.count)
        return hp_emit_displaced(&plan->areas.items[planned->area].code, planned->displaced.items,
                                 planned->displaced.count, &site->fallback);
    return NULL;
}

static hp_error *encode_gated(hp_plan *plan, hp_planned *planned, hp_pads *pads,
                              const hp_gatekeeper *keeper) {
    hp_site *site = &planned->site;
    hp_action action = planned->edit->action;
    uint64_t destination = emit_destination(plan, planned, pads);
    HP_TRY(emit_fallback(plan, planned));
    site->gate =
        hp_emit_gate(pads, keeper, site->kind == HP_SITE_NOP, destination, HP_GATE_LINK(site));
    site->entrance = destination;
    hp_put_at(&plan->data, HP_GATE_LINK(site), &site->fallback, sizeof site->fallback);
    hp_put_at(&plan->data, HP_WRAPPER_LINK(site), &site->fallback, sizeof site->fallback);
    if (site->kind == HP_SITE_ENTRY)
        HP_PUSH(plan->arena, &plan->parking_spots, hp_gate_parking_spot(site->gate));
    if (action == HP_WRAP)
        planned->old_code = hp_emit_jump_through(pads->code, HP_WRAPPER_LINK(site));
    HP_TRY(lead_to(plan, planned, site->gate, site->gated));
    memcpy(site->patched, site->original, site->size);
    if (action == HP_SKIP)
        hp_encode_nop(site->size, site->patched);
    else if (action == HP_TRAP)
        hp_encode_trap(site->patched);
    else
        HP_TRY(lead_to(plan, planned, destination, site->patched));
    return NULL;
}

static hp_error *encode_jump(hp_plan *plan, hp_planned *planned, hp_pads *pads) {
    hp_site *site = &planned->site;
    if (planned->edit->action == HP_SET)
        return lead_to(plan, planned, emit_destination(plan, planned, pads), site->patched);
    if (planned->edit->action == HP_ALWAYS &&
        !hp_encode_always(&planned->instruction, site->patched))
        return does_not_fit(plan, planned, "it is not a plain conditional jump");
    if (planned->edit->action == HP_ALWAYS)
        return NULL;
    if (hp_next_address(&planned->instruction) == planned->function.range.end)
        return does_not_fit(plan, planned, "no code of its function follows it");
    if (!hp_encode_always(&planned->instruction, site->patched))
        return does_not_fit(plan, planned, "it is not a plain conditional jump");
    hp_encode_nop(site->size, site->patched);
    return NULL;
}

static hp_error *encode_operand(hp_plan *plan, hp_planned *planned) {
    const hp_instruction *old = &planned->instruction;
    hp_site *site = &planned->site;
    uint64_t value = hp_value_of(plan, planned->value);
    bool is_immediate = site->kind != HP_SITE_DISPLACEMENT;
    if (!is_immediate && old->pc_relative)
        return hp_encode_target(old, value, site->patched)
                   ? NULL
                   : does_not_fit(plan, planned, "it is more than 2 GiB away");
    if (is_immediate ? hp_encode_immediate(old, (int64_t)value, site->patched)
                     : hp_encode_displacement(old, (int64_t)value, site->patched))
        return NULL;
    hp_field field = is_immediate ? old->immediate : old->displacement;
    return does_not_fit(
        plan, planned,
        hp_format(plan->arena, "the field has %u bits%s", field.size * 8U,
                  is_immediate && field.size == old->operand_size ? "" : ", signed"));
}

static hp_error *encode_data(hp_plan *plan, hp_planned *planned) {
    hp_site *site = &planned->site;
    uint64_t values[2] = {hp_value_of(plan, planned->value), hp_value_of(plan, planned->second)};
    bool is_offset = planned->edit->format == HP_TABLE_OFFSET;
    if (is_offset)
        values[0] -= planned->place.base;
    size_t width = hp_min(site->size, sizeof *values);
    if (is_offset ? !hp_fits_signed((int64_t)values[0], width)
                  : !hp_fits((int64_t)values[0], width))
        return hp_refuse("%s cannot hold %s: the slot has %zu bits", planned->edit->place,
                         planned->edit->value.text, width * 8);
    memcpy(site->patched, values, site->size);
    return NULL;
}

hp_error *hp_encode_site(hp_plan *plan, hp_planned *planned, hp_pads *pads,
                         const hp_gatekeeper *keeper) {
    hp_site *site = &planned->site;
    site->place.text = planned->hop.place.text = planned->edit->place;
    site->value.text = hp_edit_value(plan->arena, planned->edit);
    planned->hop.value.text = "the padding nearby";
    site->destination = planned->value.is_address ? hp_value_of(plan, planned->value) : 0;
    if (planned->has_gate)
        return encode_gated(plan, planned, pads, keeper);
    if (site->kind == HP_SITE_JUMP || site->kind == HP_SITE_BRANCH)
        return encode_jump(plan, planned, pads);
    return hp_is_code_kind(site->kind) ? encode_operand(plan, planned) : encode_data(plan, planned);
}
