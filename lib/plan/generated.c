/* What a patch needs, and has to remember, where its sites meet generated code. */
#include "plan/plan.h"
#include "registry/occupants.h"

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

hp_error *hp_note_generated_code(hp_plan *plan) {
    HP_EACH (planned, &plan->sites)
        HP_TRY(note_site(plan, planned));
    HP_EACH (name, &plan->methods) {
        hp_generated_list copies = {0};
        HP_TRY(hp_generated_named(plan->program, *name, &copies));
        HP_EACH (copy, &copies) {
            hp_fact fact = hp_occupant_fact(plan->program, HP_FACT_METHOD, *copy, false);
            fact.value.text = *name;
            if (!(*copy)->is_superseded)
                HP_PUSH(plan->arena, &plan->occupants, fact);
        }
    }
    return NULL;
}
