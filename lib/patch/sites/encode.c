#include "patch/sites/encode.h"

#include "patch/sites/instruction.h"
#include "program/generated.h"

#include <string.h>

static hp_error *does_not_fit(hp_program *program, const hp_planned *planned, const char *why) {
    hp_excerpt excerpt;
    HP_TRY(hp_find_instruction(program, &planned->place, &excerpt));
    return hp_refuse("%s cannot hold %s: %s%s", planned->edit->place,
                     hp_edit_value(program->arena, planned->edit), why,
                     hp_show_excerpt(program, &excerpt));
}

/* The instruction before an entry's jump, or one of size 0. */
static hp_instruction landing_pad_of(const hp_program *program, const hp_planned *planned) {
    hp_instruction first = {0};
    uint64_t start = planned->function.range.start;
    if (hp_is_entry(planned) && !planned->hop.size && planned->site.address != start)
        hp_instruction_at(program, start, &first);
    return first;
}

/* The target itself, or a veneer to it near the site. The veneer is emitted even if it is not
 * needed, so that sizes do not depend on addresses. */
static uint64_t reachable(const hp_encoder *encoder, const hp_planned *planned, uint64_t target) {
    hp_program *program = encoder->program;
    hp_instruction landing_pad = landing_pad_of(program, planned);
    uint64_t unsigning =
        landing_pad.signs_return ? hp_emit_unsigning(encoder->nearby, &landing_pad) : 0;
    bool is_ours = HP_FAR_JUMP_NEEDS_REGISTER && !hp_module_at(program, target) &&
                   !hp_generated_at(program, target);
    uint64_t veneer = (is_ours ? hp_emit_quick_veneer : hp_emit_veneer)(encoder->nearby, target);
    if (unsigning)
        return unsigning;
    return hp_contains(hp_reach(planned->site.address), target) ? target : veneer;
}

/* Fills `out` with the bytes that make the site transfer control to `target`. */
static hp_error *lead_to(const hp_encoder *encoder, const hp_planned *planned, uint64_t target,
                         uint8_t *out) {
    const hp_site *site = &planned->site;
    hp_holder holder = hp_traits_of(planned)->holder;
    bool fits = false;
    memcpy(out, site->original, site->size);
    if (holder == HP_IN_IMMEDIATE)
        fits = hp_encode_immediate(&planned->instruction, (int64_t)target, out);
    else if (holder == HP_IN_NEW_JUMP)
        fits = hp_encode_jump(site->address, reachable(encoder, planned, target), out);
    else
        fits = hp_encode_target(&planned->instruction, reachable(encoder, planned, target), out);
    return fits ? NULL
                : does_not_fit(encoder->program, planned, hp_reach_text(&planned->instruction));
}

/* Returns the address of the code that carries out the edit's action. */
static uint64_t emit_destination(const hp_encoder *encoder, const hp_planned *planned) {
    hp_pads *pads = encoder->pads;
    hp_action action = planned->edit->action;
    uint64_t destination = hp_value_of(encoder->link, planned->values.first);
    if (action == HP_RETURN)
        destination = hp_emit_return_constant(pads->code, (int64_t)destination);
    else if (action == HP_TRAP)
        destination = hp_emit_trap(pads->code);
    else if (action == HP_SKIP)
        destination = hp_emit_return(pads->code);
    else if (action == HP_CALL_TO)
        destination =
            hp_emit_transparent_call(pads, destination, hp_next_address(&planned->instruction));
    if (hp_needs_thunk(&planned->preservation))
        destination = hp_emit_preserving_call(pads, &planned->preservation, destination);
    return planned->site.is_counted ? hp_emit_counting(pads, encoder->counter,
                                                       planned->gate == HP_GATE_MID_FUNCTION ||
                                                           planned->site.kind == HP_SITE_JUMP,
                                                       destination)
                                    : destination;
}

/* Finds or emits code that does what the unpatched site did. An entry may have none. */
static hp_error *emit_fallback(const hp_encoder *encoder, const hp_planned *planned,
                               uint64_t *fallback) {
    hp_instruction landing_pad = landing_pad_of(encoder->program, planned);
    if (planned->gate == HP_GATE_AT_CALL)
        *fallback = hp_site_value(encoder->program, &planned->site, &planned->instruction,
                                  planned->site.original);
    else if (planned->gate == HP_GATE_MID_FUNCTION)
        *fallback = hp_next_address(&planned->instruction);
    else if (planned->displaced.count)
        return hp_emit_displaced(encoder->nearby, &landing_pad, planned->displaced.items,
                                 planned->displaced.count, fallback);
    return NULL;
}

static hp_error *encode_gated(const hp_encoder *encoder, const hp_planned *planned,
                              hp_encoded *encoded) {
    hp_site *site = &encoded->site;
    hp_action action = planned->edit->action;
    bool is_mid_function = planned->gate == HP_GATE_MID_FUNCTION;
    site->links = encoder->links;
    site->entrance = emit_destination(encoder, planned);
    HP_TRY(emit_fallback(encoder, planned, &site->fallback));
    site->gate = hp_emit_gate(encoder->pads, encoder->keeper, is_mid_function,
                              (hp_gate_ways){site->entrance, HP_GATE_LINK(site), site->fallback});
    hp_put_at(encoder->data, HP_GATE_LINK(site), &site->fallback, sizeof site->fallback);
    hp_put_at(encoder->data, HP_WRAPPER_LINK(site), &site->fallback, sizeof site->fallback);
    if (action == HP_WRAP)
        encoded->old_code = hp_emit_jump_through(encoder->pads->code, HP_WRAPPER_LINK(site));
    HP_TRY(lead_to(encoder, planned, site->gate, site->gated));
    memcpy(site->patched, site->original, site->size);
    if (action == HP_SKIP && !site->is_counted)
        hp_encode_nop(site->size, site->patched);
    else if (action == HP_TRAP)
        hp_encode_trap(site->patched);
    else
        HP_TRY(lead_to(encoder, planned, site->entrance, site->patched));
    return NULL;
}

static hp_error *encode_jump(const hp_encoder *encoder, const hp_planned *planned, uint8_t *out) {
    hp_action action = planned->edit->action;
    if (action == HP_SET)
        return lead_to(encoder, planned, emit_destination(encoder, planned), out);
    bool is_removed = action != HP_ALWAYS;
    if (is_removed && hp_next_address(&planned->instruction) == planned->function.range.end)
        return does_not_fit(encoder->program, planned, "no code of its function follows it");
    /* A jump that cannot be made unconditional has side effects, so it cannot be removed either. */
    if (!hp_encode_always(&planned->instruction, out))
        return does_not_fit(encoder->program, planned, "it is not a plain conditional jump");
    if (is_removed)
        hp_encode_nop(planned->site.size, out);
    return NULL;
}

static hp_error *encode_operand(const hp_encoder *encoder, const hp_planned *planned,
                                uint8_t *out) {
    const hp_instruction *old = &planned->instruction;
    uint64_t value = hp_value_of(encoder->link, planned->values.first);
    bool is_immediate = hp_traits_of(planned)->holder == HP_IN_IMMEDIATE;
    if (!is_immediate && old->pc_relative)
        return hp_encode_target(old, value, out)
                   ? NULL
                   : does_not_fit(encoder->program, planned, hp_reach_text(old));
    if (is_immediate ? hp_encode_immediate(old, (int64_t)value, out)
                     : hp_encode_displacement(old, (int64_t)value, out))
        return NULL;
    return does_not_fit(encoder->program, planned,
                        hp_field_text(encoder->program->arena, old, is_immediate));
}

static hp_error *encode_slot(const hp_link *link, const hp_planned *planned, uint8_t *out) {
    uint64_t words[2] = {hp_value_of(link, planned->values.first),
                         hp_value_of(link, planned->values.second)};
    bool is_offset = planned->format == HP_TABLE_OFFSET;
    if (is_offset)
        words[0] -= planned->place.base;
    size_t width = hp_min(planned->site.size, sizeof *words);
    if (is_offset ? !hp_fits_signed((int64_t)words[0], width) : !hp_fits((int64_t)words[0], width))
        return hp_refuse("%s cannot hold %s: the slot has %zu bits", planned->edit->place,
                         planned->edit->value.text, width * 8);
    memcpy(out, words, planned->site.size);
    return NULL;
}

hp_error *hp_encode_site(const hp_encoder *encoder, const hp_planned *planned,
                         hp_encoded *encoded) {
    hp_site *site = &encoded->site;
    hp_value value = planned->values.first;
    *encoded = (hp_encoded){.site = planned->site, .hop = planned->hop};
    site->place.text = encoded->hop.place.text = planned->edit->place;
    site->value.text = hp_edit_value(encoder->program->arena, planned->edit);
    encoded->hop.value.text = "the padding nearby";
    site->destination = value.is_address ? hp_value_of(encoder->link, value) : 0;
    if (planned->gate)
        return encode_gated(encoder, planned, encoded);
    hp_holder holder = hp_traits_of(planned)->holder;
    HP_ASSERT(holder != HP_IN_NEW_JUMP);
    if (holder == HP_IN_TARGET)
        return encode_jump(encoder, planned, site->patched);
    if (site->is_counted) {
        uint64_t pad = emit_destination(encoder, planned);
        memcpy(site->patched, &pad, sizeof pad);
        return NULL;
    }
    return holder == HP_IN_SLOT ? encode_slot(encoder->link, planned, site->patched)
                                : encode_operand(encoder, planned, site->patched);
}
