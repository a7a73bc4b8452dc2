/* What a patch needs, and has to remember, where its sites meet generated code. */
#include "patch/plan/plan.h"
#include "patch/record/occupants.h"

#include <sys/mman.h>

static hp_error *remember(hp_plan *plan, hp_fact_kind kind, const hp_generated *code,
                          bool is_code) {
    HP_EACH (known, &plan->occupants)
        if (known->kind == kind && known->range.start == code->range.start &&
            known->range.end == code->range.end)
            return NULL;
    HP_PUSH(plan->arena, &plan->occupants,
            hp_occupant_fact(plan->program, kind, code, is_code && !code->is_data));
    return NULL;
}

static hp_error *note_site(hp_plan *plan, hp_planned *planned) {
    hp_program *program = plan->program;
    hp_site *site = &planned->site;
    const hp_generated *host = hp_generated_at(program, site->address);
    const hp_value value = planned->value;
    const hp_generated *destination =
        value.is_address && !value.in_patch ? hp_generated_at(program, value.number) : NULL;
    if (destination && destination != host) {
        HP_TRY(remember(plan, HP_FACT_DESTINATION, destination, true));
        hp_notice(program, "nothing keeps the runtime from freeing %s while the patch leads there",
                  hp_spell_generated(plan->arena, destination, destination->range.start));
    }
    if (!host)
        return NULL;
    /* To restore a page's protection could take it from a runtime that has just opened it. */
    if (!(hp_mapping_at(program->process, site->address)->protection & PROT_WRITE))
        site->flags |= HP_SITE_GUARDED;
    /* Generated code need not align the stack for its own kind, and C counts on that. */
    planned->preservation.realigns = (site->kind == HP_SITE_ENTRY || site->kind == HP_SITE_CALL) &&
                                     !destination && planned->edit->action <= HP_WRAP;
    return remember(plan, HP_FACT_HOST, host, hp_is_code_kind(site->kind));
}

/* `verify` tells of any copy but these. */
static hp_error *remember_copies(hp_plan *plan, const char *name) {
    hp_generated_list copies = {0};
    HP_TRY(hp_generated_named(plan->program, name, &copies));
    HP_EACH (copy, &copies) {
        hp_fact fact = hp_occupant_fact(plan->program, HP_FACT_METHOD, *copy, false);
        fact.value.text = hp_format(plan->arena, "%s", name);
        if (!(*copy)->is_superseded)
            HP_PUSH(plan->arena, &plan->occupants, fact);
    }
    return NULL;
}

/* A call or constant that was changed in one copy is as it was in the next. */
static hp_error *remember_copies_of_host(hp_plan *plan, const hp_site *site) {
    const hp_generated *host = hp_generated_at(plan->program, site->address);
    if (!host || host->is_superseded || !hp_is_code_kind(site->kind))
        return NULL;
    HP_EACH (known, &plan->occupants)
        if (known->kind == HP_FACT_METHOD && hp_contains(known->range, site->address))
            return NULL;
    return remember_copies(plan, host->name);
}

hp_error *hp_note_generated_code(hp_plan *plan) {
    HP_EACH (planned, &plan->sites)
        HP_TRY(note_site(plan, planned));
    HP_EACH (name, &plan->methods)
        HP_TRY(remember_copies(plan, *name));
    HP_EACH (planned, &plan->sites)
        HP_TRY(remember_copies_of_host(plan, &planned->site));
    return NULL;
}
