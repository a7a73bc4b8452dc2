#include "commit/moves.h"

#include <string.h>

typedef struct {
    const hp_snapshot *snapshot;
    hp_transition *transition;
    hp_record *leader; /* the patch whose switch commits the change; NULL if none flips */
    bool uses_gates;
    hp_records covered; /* patches that stay on, but get a newer one on top */
} planner;

static hp_error *add_move(planner *plan, hp_move move) {
    const hp_write *write = &move.write;
    hp_range changed = hp_changed_bytes(write);
    if (!hp_size(changed) && !move.may_be_stale)
        return NULL;
    if (hp_sequence_for(write) == HP_STOPPED_WRITE) {
        const char *place = move.site ? move.site->place.text : "a site";
        if (hp_straddles_pages(write))
            return hp_refuse("%s " HP_ACROSS_PAGES_TEXT ", where it cannot be written at once",
                             place);
        plan->transition->why_stop =
            hp_format(plan->snapshot->texts, HP_NO_SEQUENCE_TEXT " %s", place);
    }
    HP_PUSH(plan->transition->arena, &plan->transition->moves, move);
    return NULL;
}

static hp_error *move_word(planner *plan, hp_phase phase, hp_record *record, uint64_t address,
                           size_t size, uint64_t *value, uint64_t wanted) {
    hp_move move = {
        .write = {.address = address, .size = (uint8_t)size}, .phase = phase, .record = record};
    memcpy(move.write.before, value, size);
    memcpy(move.write.after, &wanted, size);
    *value = wanted;
    return add_move(plan, move);
}

static hp_move site_move(const hp_layer *layer, hp_phase phase, const uint8_t *before,
                         const uint8_t *after) {
    const hp_site *site = layer->site;
    hp_move move = {{site->address, site->size, hp_is_code_kind(site->kind), {0}, {0}},
                    phase,
                    layer->record,
                    layer->site,
                    false};
    memcpy(move.write.before, before, site->size);
    memcpy(move.write.after, after, site->size);
    return move;
}

static hp_error *move_link(planner *plan, hp_phase phase, const hp_layer *layer, uint64_t slot,
                           uint64_t target) {
    uint64_t link = slot == HP_GATE_LINK(layer->site) ? layer->gate_link : layer->wrapper_link;
    return move_word(plan, phase, layer->record, slot, sizeof link, &link, target);
}

/* A gate whose switch is off goes on to the gate of the patch beneath, and so does a wrapper that
 * calls the old code. But when one patch replaces another, each gate leads straight to the other's
 * code. Otherwise a thread that read the switch both before and after the flip would find both
 * gates off, and run the original code. */
static hp_error *plan_links(planner *plan, const hp_layers *stack) {
    const hp_layer *before = hp_top_layer(stack, HP_APPLIED);
    const hp_layer *after = hp_top_layer(stack, HP_WANTED);
    bool is_swap = before && after && !before->record->is_wanted && !after->record->is_on;
    HP_EACH (layer, stack) {
        const hp_site *site = layer->site;
        const hp_record *record = layer->record;
        hp_layers below = {stack->items, (size_t)(layer - stack->items), 0};
        const hp_layer *under = hp_top_layer(&below, HP_APPLIED);
        const hp_layer *staying = hp_top_layer(&below, HP_WANTED);
        uint64_t otherwise = under ? under->site->gate : site->fallback;
        if (is_swap)
            otherwise = (layer == after ? before : after)->site->entrance;
        if (site->gate && record->is_on != record->is_wanted)
            HP_TRY(move_link(plan, HP_LINK, layer, HP_GATE_LINK(site), otherwise));
        if (site->gate && record->is_wanted)
            HP_TRY(move_link(plan, record->is_on ? HP_TIDY : HP_LINK, layer, HP_WRAPPER_LINK(site),
                             staying ? staying->site->gate : site->fallback));
    }
    return NULL;
}

/* Whether the bytes are the original ones, or any that hotpatch writes there. */
static bool is_known(const planner *plan, const hp_layers *stack, const uint8_t *bytes) {
    bool settling = plan->transition->purpose == HP_SETTLING;
    const hp_site *bottom = stack->items[0].site;
    bool known =
        memcmp(bytes, bottom->original, bottom->size) == 0 ||
        (settling && hp_is_code_kind(bottom->kind) && hp_is_self_jump(bytes, bottom->size));
    HP_EACH (layer, stack)
        known = known || memcmp(bytes, layer->site->patched, bottom->size) == 0 ||
                (layer->site->gate && memcmp(bytes, layer->site->gated, bottom->size) == 0);
    return known;
}

static hp_error *drifted(planner *plan, const hp_layers *stack, const uint8_t *found) {
    hp_arena *arena = plan->snapshot->texts;
    const hp_layer *top = hp_top_layer(stack, HP_APPLIED);
    const hp_site *site = (top ? top : stack->items)->site;
    const char *now = hp_hex(arena, found, site->size, " ");
    if (!top && site->flags & HP_SITE_EXPECTED)
        return hp_refuse("%s no longer holds the expected value: it has the bytes %s",
                         site->place.text, now);
    return hp_fail(
        HOTPATCH_DRIFT, "%s has changed %s: it holds %s, not %s%s", site->place.text,
        site->flags & HP_SITE_VOLATILE ? "since it was set" : "behind our back", now,
        hp_hex(arena, top ? site->patched : site->original, site->size, " "),
        top ? "\n`revert --keep-drifted` reverts the patch and leaves those bytes as they are."
            : "");
}

/* No thread may rest between the instructions that a jump replaces, or on a jump in padding that is
 * about to be removed. */
static hp_error *add_interior_zone(planner *plan, const hp_site *site, const uint8_t *now,
                                   const uint8_t *final) {
    bool was_original = memcmp(now, site->original, site->size) == 0;
    bool is_original = memcmp(final, site->original, site->size) == 0;
    hp_range zone = hp_span(site->address, site->size);
    /* An entry's jump leaves one instruction, but an operand keeps all its parts. */
    bool has_parts = site->kind == HP_SITE_ENTRY || site->kind == HP_SITE_HOP
                         ? was_original && !is_original
                         : memcmp(now, final, site->size) != 0;
    if (site->flags & HP_SITE_SPLIT && has_parts)
        zone.start++;
    else if (!(site->flags & HP_SITE_IN_PADDING && is_original && !was_original))
        return NULL;
    plan->transition->why_stop =
        hp_format(plan->snapshot->texts, "%s spans several instructions", site->place.text);
    HP_PUSH(plan->transition->arena, &plan->transition->zones.interiors, zone);
    return NULL;
}

/* A variable that no patch has set, and for which the user named no expected value. */
static bool is_programs_variable(const planner *plan, const hp_layers *stack) {
    uint8_t flags = stack->items[0].site->flags;
    return plan->transition->purpose == HP_CHANGING && !hp_top_layer(stack, HP_APPLIED) &&
           flags & HP_SITE_VOLATILE && !(flags & HP_SITE_EXPECTED);
}

static hp_error *plan_writes(planner *plan, const hp_layers *stack, const uint8_t *now) {
    hp_transition *transition = plan->transition;
    const hp_layer *before = hp_top_layer(stack, HP_APPLIED);
    const hp_layer *after = hp_top_layer(stack, HP_WANTED);
    const hp_layer *top = hp_top_layer(stack, HP_APPLIED_OR_WANTED);
    const hp_layer *subject = top ? top : stack->items;
    const uint8_t *final = hp_bytes_of(stack, after);
    hp_move change = site_move(subject, HP_PLAIN, now, final);
    change.may_be_stale = is_programs_variable(plan, stack);
    if (before != after || memcmp(now, final, subject->site->size) != 0)
        HP_PUSH(transition->arena, &transition->changes, change);
    if (subject->site->flags & HP_SITE_REPROTECTED)
        transition->why_stop = "the runtime decides when its code is writable";
    HP_TRY(add_interior_zone(plan, subject->site, now, final));
    if (subject->site->kind == HP_SITE_HOP) {
        transition->can_park = false;
        change.phase = after ? HP_HOP : HP_UNHOP;
    } else if (subject->site->gate && before != after && plan->uses_gates &&
               subject->site->fallback) {
        HP_TRY(add_move(plan, site_move(subject, HP_GATE, now, subject->site->gated)));
        change = site_move(subject, HP_DIRECT, subject->site->gated, final);
        if (subject->site->kind == HP_SITE_ENTRY)
            HP_PUSH(transition->arena, &transition->zones.parking, subject->record->header.parking);
    } else if (subject->site->gate && before == after) {
        change.phase = HP_DIRECT;
    }
    return add_move(plan, change);
}

static hp_error *plan_stack(planner *plan, const hp_layers *stack) {
    hp_transition *transition = plan->transition;
    hp_arena *texts = plan->snapshot->texts;
    bool settling = transition->purpose == HP_SETTLING;
    const hp_layer *before = hp_top_layer(stack, HP_APPLIED);
    const hp_layer *after = hp_top_layer(stack, HP_WANTED);
    const hp_site *bottom = stack->items[0].site;
    const uint8_t *now = stack->items[0].found;
    HP_TRY(plan_links(plan, stack));
    if (before && before != after && before->record->is_wanted)
        HP_PUSH(transition->arena, &plan->covered, before->record);
    /* A variable that the program has set back to an earlier value has drifted too. */
    bool was_reset = !settling && before && bottom->flags & HP_SITE_VOLATILE &&
                     memcmp(now, before->site->patched, bottom->size) != 0 && after &&
                     after != before;
    if (is_programs_variable(plan, stack) || (is_known(plan, stack, now) && !was_reset))
        return plan_writes(plan, stack, now);
    if (settling || before == after)
        return NULL;
    if (!plan->snapshot->keeps_drifted || !before || (after && !after->record->is_on))
        return drifted(plan, stack, now);
    HP_PUSH(transition->arena, &transition->notices,
            hp_format(texts, "%s keeps the bytes %s, which something else wrote",
                      bottom->place.text, hp_hex(texts, now, bottom->size, " ")));
    return NULL;
}

/* The switch byte and its complement, as one number. */
static uint64_t wanted_switch(const hp_record *record) {
    const uint8_t bytes[] = {record->is_wanted, !record->is_wanted};
    return hp_load(bytes, sizeof bytes);
}

static hp_error *plan_switch(planner *plan, hp_record *record) {
    const hp_record *leader = plan->leader;
    uint64_t own = HP_CONTROL_FIELD(record, on);
    uint64_t bytes = hp_load(&record->control, 2);
    uint64_t selector = record->control.selector;
    if (leader && record != leader && record->is_on != record->is_wanted)
        HP_TRY(move_word(plan, HP_LINK, record, HP_CONTROL_FIELD(record, selector), 8, &selector,
                         leader->is_wanted == record->is_wanted ? HP_CONTROL_FIELD(leader, on)
                                                                : HP_CONTROL_FIELD(leader, off)));
    HP_TRY(move_word(plan, record == leader ? HP_FLIP : HP_SWITCH, record, own, 2, &bytes,
                     wanted_switch(record)));
    return move_word(plan, HP_TIDY, record, HP_CONTROL_FIELD(record, selector), 8, &selector, own);
}

static hp_error *add_zones(planner *plan, const hp_record *record, uint64_t when) {
    hp_transition *transition = plan->transition;
    bool waits = !plan->snapshot->is_immediate && transition->purpose == HP_CHANGING;
    HP_EACH (zone, &record->zones) {
        bool always = zone->when & HP_ZONE_ALWAYS;
        if (!(zone->when & when) || (always ? !hp_is_involved(record) : !waits))
            continue;
        HP_PUSH(transition->arena, &transition->zones.functions, zone->range);
        transition->why_stop = "some code must be off every stack";
    }
    return NULL;
}

static hp_error *plan_zones(planner *plan) {
    hp_transition *transition = plan->transition;
    bool has_plain = false;
    HP_EACH (move, &transition->moves)
        has_plain = has_plain || move->phase == HP_PLAIN;
    HP_EACH (entry, plan->snapshot->records) {
        const hp_record *record = *entry;
        if (transition->purpose == HP_CHANGING ? record->is_on != record->is_wanted
                                               : hp_is_involved(record) && has_plain)
            HP_TRY(add_zones(plan, record, record->is_wanted ? HP_ZONE_APPLY : HP_ZONE_REVERT));
    }
    for (size_t i = 0; i < plan->covered.count; i++)
        if (i == 0 || plan->covered.items[i] != plan->covered.items[i - 1])
            HP_TRY(add_zones(plan, plan->covered.items[i], HP_ZONE_REVERT));
    hp_ranges_merge(&transition->zones.interiors);
    hp_ranges_merge(&transition->zones.parking);
    transition->can_park = transition->can_park && transition->zones.parking.count;
    return NULL;
}

static int compare_moves(const void *left, const void *right) {
    const hp_move *a = left;
    const hp_move *b = right;
    return a->phase != b->phase ? hp_compare(a->phase, b->phase)
                                : hp_compare(a->write.address, b->write.address);
}

/* Of the patches that flip, one that is being applied if there is any. A patch whose gates already
 * test another's switch cannot lead. */
static hp_record *choose_leader(const hp_records *records) {
    hp_record *leader = NULL;
    HP_EACH (entry, records) {
        hp_record *record = *entry;
        if (record->is_on != record->is_wanted &&
            record->control.selector == HP_CONTROL_FIELD(record, on) &&
            (!leader || !leader->is_wanted))
            leader = record;
    }
    return leader;
}

/* One site changes at once by itself. Several need gates to change together. */
static bool needs_gates(const hp_records *records, const hp_transition *transition) {
    size_t sites = 0;
    HP_EACH (record, records)
        if ((*record)->is_on != (*record)->is_wanted)
            sites += (*record)->sites.count;
    return transition->purpose == HP_CHANGING && (transition->wants_gates || sites > 1);
}

hp_error *hp_compute_transition(const hp_snapshot *snapshot, hp_transition *transition) {
    const hp_layers *layers = &snapshot->layers;
    planner plan = {snapshot, transition, choose_leader(snapshot->records),
                    .uses_gates = needs_gates(snapshot->records, transition)};
    if (transition->purpose == HP_SWEEPING)
        return NULL;
    transition->can_park = true;
    for (size_t at = 0; at < layers->count;) {
        hp_layers stack = hp_stack_at(layers, &layers->items[at]);
        if (hp_stack_is_involved(&stack))
            HP_TRY(plan_stack(&plan, &stack));
        at += stack.count;
    }
    HP_EACH (record, snapshot->records)
        if (hp_is_involved(*record))
            HP_TRY(plan_switch(&plan, *record));
    HP_SORT(&transition->moves, compare_moves);
    return plan_zones(&plan);
}

static bool sites_show_the_change(const hp_layers *layers) {
    bool any_changes = false;
    for (size_t at = 0; at < layers->count;) {
        hp_layers stack = hp_stack_at(layers, &layers->items[at]);
        const uint8_t *before = hp_bytes_of(&stack, hp_top_layer(&stack, HP_APPLIED));
        const uint8_t *after = hp_bytes_of(&stack, hp_top_layer(&stack, HP_WANTED));
        size_t size = stack.items[0].site->size;
        at += stack.count;
        if (memcmp(before, after, size) == 0)
            continue;
        if (memcmp(stack.items[0].found, after, size) != 0)
            return false;
        any_changes = true;
    }
    return any_changes;
}

void hp_compute_settlement(const hp_snapshot *snapshot) {
    HP_EACH (record, snapshot->records) {
        uint32_t intent = (*record)->header.status.intent;
        (*record)->is_wanted = intent ? intent == HP_APPLYING : (*record)->is_on;
    }
    if (!sites_show_the_change(&snapshot->layers))
        HP_EACH (record, snapshot->records)
            (*record)->is_wanted = (*record)->is_on;
}
