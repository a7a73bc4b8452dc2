/* Hands the plan's sites to entry planning, the register analysis and the linker. */
#include "patch/entry/entry.h"
#include "patch/link/externs.h"
#include "patch/plan/plan.h"
#include "patch/registers/registers.h"

hp_error *hp_hand_to_linker(hp_plan *plan) {
    hp_scope scope = {.is_dynamic = plan->request.is_rebuilt};
    HP_EACH (planned, &plan->sites)
        HP_TRY(hp_scope_add(plan->arena, &scope, &planned->place));
    return hp_link_object(plan->program, plan->records, &scope, plan->request.object, &plan->link);
}

hp_error *hp_hand_over_entries(hp_plan *plan) {
    hp_entry_plans entries = {0};
    HP_EACH (planned, &plan->sites)
        if (planned->site.kind == HP_SITE_ENTRY)
            HP_PUSH(plan->arena, &entries,
                    (hp_entry_plan){.name = planned->edit->place,
                                    .address = planned->place.address,
                                    .symbol = planned->place.symbol,
                                    .is_wrapped = planned->edit->action == HP_WRAP,
                                    .function = planned->function,
                                    .site = planned->site});
    HP_TRY(hp_plan_function_entries(plan->program, plan->records, &entries, plan->sites.count,
                                    &plan->references));
    hp_planned *planned = plan->sites.items;
    HP_EACH (entry, &entries) {
        while (planned->site.kind != HP_SITE_ENTRY)
            planned++;
        planned->function = entry->function;
        planned->site = entry->site;
        planned->hop = entry->hop;
        planned->displaced = entry->displaced;
        planned->has_gate = true;
        planned++;
        HP_EACH (piece, &entry->pieces) {
            HP_PUSH(plan->arena, &plan->replaced, *piece);
            HP_PUSH(plan->arena, &plan->zones, (hp_zone){*piece, entry->zone});
        }
    }
    hp_ranges_merge(&plan->replaced);
    return NULL;
}

hp_error *hp_hand_over_registers(hp_plan *plan) {
    hp_redirections redirections = {0};
    HP_EACH (planned, &plan->sites) {
        hp_site_kind kind = planned->site.kind;
        if (planned->edit->action > HP_RETURN || (kind != HP_SITE_ENTRY && kind != HP_SITE_CALL &&
                                                  kind != HP_SITE_JUMP && kind != HP_SITE_BRANCH))
            continue;
        hp_redirection one = {.name = planned->edit->place,
                              .destination_name = planned->edit->value.text,
                              .site = &planned->site,
                              .function = &planned->function,
                              .instruction = &planned->instruction,
                              .leads_to = planned->value.in_patch ? HP_TO_PATCH : HP_TO_PROGRAM,
                              .destination = hp_value_of(plan, planned->value),
                              .pointer = planned->value.pointer,
                              .returns = planned->returns,
                              .preservation = &planned->preservation};
        if (planned->edit->action == HP_RETURN)
            one.leads_to = HP_TO_CONSTANT;
        HP_PUSH(plan->arena, &redirections, one);
    }
    bool has_code = plan->request.object != NULL;
    return hp_plan_preservation(
        &(hp_register_query){.program = plan->program,
                             .records = plan->records,
                             .references = &plan->references,
                             .redirections = &redirections,
                             .link = has_code ? &plan->link : NULL,
                             .code = has_code ? &plan->areas.items[0].code : NULL,
                             .is_rebuilt = plan->request.is_rebuilt});
}
