#include "patch/plan/plan.h"

#include "patch/checks/checks.h"
#include "patch/checks/effect.h"
#include "patch/entry/entry.h"
#include "patch/link/externs.h"
#include "patch/registers/registers.h"
#include "patch/sites/counting.h"
#include "patch/sites/generated.h"
#include "patch/sites/locate.h"
#include "patch/sites/methods.h"
#include "patch/sites/value.h"
#include "patch/sites/zones.h"

#include <sha2.h>
#include <string.h>

static hp_error *locate_sites(hp_plan *plan, hp_managed_runtimes *runtimes, hp_strings *methods) {
    hp_request *request = &plan->request;
    for (size_t i = 0; i < plan->options->off_stack_count; i++)
        HP_PUSH(plan->arena, &request->off_stack, plan->options->off_stack[i]);
    hp_method_expansion expansion = {plan->program, runtimes, .references = &plan->references};
    HP_TRY(hp_expand_methods(&expansion, &request->edits));
    request->edits = expansion.edits;
    *methods = expansion.methods;
    hp_locator locator = {plan->program, runtimes, .names_readers = request->off_stack.count > 0,
                          .zones = &plan->zones};
    HP_NEW(plan->arena, plan->sites.items, request->edits.count);
    plan->sites.capacity = request->edits.count;
    HP_EACH (edit, &request->edits) {
        hp_planned planned;
        HP_TRY(hp_locate_site(&locator, edit, &planned));
        HP_PUSH(plan->arena, &plan->sites, planned);
    }
    return NULL;
}

static hp_error *link_object(hp_plan *plan) {
    const hp_object *object = plan->request.object;
    hp_scope scope = {.is_dynamic = plan->request.is_rebuilt};
    HP_EACH (planned, &plan->sites)
        HP_TRY(hp_scope_add(plan->arena, &scope, &planned->place));
    HP_TRY(hp_link_object(plan->program, plan->records, &scope, object, &plan->link));
    HP_TRY(hp_read_object_types(plan->arena, object, &plan->types));
    return hp_read_inlining(plan->arena, object, &plan->inlining);
}

/* `replaced` gains all pieces of the functions whose entries change. */
static hp_error *plan_entries(hp_plan *plan, hp_ranges *replaced) {
    hp_entry_plans entries = {0};
    HP_EACH (planned, &plan->sites)
        if (hp_is_entry(planned))
            HP_PUSH(plan->arena, &entries,
                    (hp_entry_plan){.name = planned->edit->place,
                                    .address = planned->place.address,
                                    .symbol = planned->place.symbol,
                                    .is_wrapped = planned->edit->action == HP_WRAP,
                                    .function = planned->function,
                                    .site = planned->site});
    HP_TRY(hp_plan_function_entries(plan->program, plan->records, &entries, plan->sites.count,
                                    &plan->references));
    size_t next = 0;
    HP_EACH (planned, &plan->sites) {
        if (!hp_is_entry(planned))
            continue;
        HP_ASSERT(next < entries.count);
        const hp_entry_plan *entry = &entries.items[next++];
        planned->function = entry->function;
        planned->site = entry->site;
        planned->hop = entry->hop;
        planned->displaced = entry->displaced;
        HP_EACH (piece, &entry->pieces) {
            HP_PUSH(plan->arena, replaced, *piece);
            HP_PUSH(plan->arena, &plan->zones, (hp_zone){*piece, entry->zone});
        }
    }
    hp_ranges_merge(replaced);
    return NULL;
}

static hp_error *check_expectations(const hp_evaluator *evaluator, hp_planned_list *sites) {
    HP_EACH (planned, sites) {
        if (planned->edit->expect) {
            HP_TRY(hp_check_expectation(evaluator, planned));
            planned->site.flags |= HP_SITE_EXPECTED;
        }
    }
    return NULL;
}

/* Two requests get one hash if they do the same, however they were spelled. */
static void hash_edits(const hp_planned_list *sites, uint8_t digest[HP_HASH_SIZE]) {
    SHA2_CTX hash;
    SHA256Init(&hash);
    HP_EACH (planned, sites) {
        const uint64_t facts[] = {planned->site.address,        planned->site.kind,
                                  planned->site.size,           planned->edit->action,
                                  planned->values.first.number, planned->values.second.number};
        SHA256Update(&hash, (const uint8_t *)facts, sizeof facts);
    }
    SHA256Final(digest, &hash);
}

/* A command that is repeated finds its own values at the sites, and not those that it expects. */
static bool is_applied_already(const hp_plan *plan) {
    HP_EACH (record, plan->records)
        if ((*record)->is_on && strcmp((*record)->header.name.text, plan->request.name) == 0 &&
            memcmp((*record)->header.hash, plan->request.hash, HP_HASH_SIZE) == 0)
            return true;
    return false;
}

hp_error *hp_plan_sites(hp_plan *plan) {
    HP_REUSE_CODE(plan->program);
    hp_program *program = plan->program;
    hp_managed_runtimes runtimes = {0};
    hp_strings methods = {0};
    hp_symbol_list also_named = {0};
    const hp_evaluator evaluator = {program, &runtimes, plan->records, &plan->link};
    const hp_checked checked = {program, plan->options, plan->records, &plan->request,
                                &plan->sites};
    hp_copy_search copies = {&plan->references, &also_named, .zones = &plan->zones};

    HP_ASSERT(plan->sites.count == 0);
    HP_TRY(hp_check_pin(program, &plan->request));
    HP_TRY(hp_check_executable_stack(&checked));
    HP_TRY(locate_sites(plan, &runtimes, &methods));
    if (plan->request.object)
        HP_TRY(link_object(plan));
    HP_EACH (planned, &plan->sites)
        HP_TRY(hp_evaluate_values(&evaluator, planned, &planned->values));
    HP_TRY(hp_merge_aliases(plan->arena, &plan->sites, &also_named));
    HP_TRY(hp_check_languages(&checked));
    HP_TRY(hp_check_returning_twice(&checked));
    HP_TRY(plan_entries(plan, &copies.replaced));
    if (!plan->request.object)
        hash_edits(&plan->sites, plan->request.hash);

    if (!is_applied_already(plan))
        HP_TRY(check_expectations(&evaluator, &plan->sites));
    HP_TRY(hp_check_conflicts(&checked));
    HP_NEW(plan->arena, plan->returns, plan->sites.count);
    copies.returns = plan->returns;
    HP_TRY(hp_check_copies(&checked, &copies));
    HP_TRY(hp_check_signatures(&checked, &plan->references, plan->returns));
    HP_TRY(hp_check_results(&checked, plan->returns));
    HP_TRY(hp_note_copied_statics(&checked));
    HP_TRY(hp_note_unused_sites(&checked));

    if (plan->options->count)
        hp_choose_counted_sites(program, &plan->sites);
    HP_TRY(hp_add_named_zones(program, &plan->request.off_stack, &plan->zones));
    HP_TRY(hp_add_destination_zones(program, &plan->sites, &plan->zones));
    HP_TRY(hp_note_generated_code(program, &methods, &plan->sites, &plan->facts));
    return hp_arena_check(plan->arena);
}

/* `code` holds the patch's code, linked at provisional addresses. */
static hp_error *plan_registers(hp_plan *plan, const hp_buffer *code) {
    HP_REUSE_CODE(plan->program);
    hp_redirections redirections = {0};
    HP_EACH (planned, &plan->sites) {
        hp_action action = planned->edit->action;
        hp_value value = planned->values.first;
        if ((!hp_sets_code(action) && action != HP_RETURN) ||
            (!hp_is_entry(planned) && hp_traits_of(planned)->holder != HP_IN_TARGET))
            continue;
        hp_redirection one = {.name = planned->edit->place,
                              .destination_name = planned->edit->value.text,
                              .site = &planned->site,
                              .function = &planned->function,
                              .instruction = &planned->instruction,
                              .leads_to = value.in_patch ? HP_TO_PATCH : HP_TO_PROGRAM,
                              .destination = hp_value_of(&plan->link, value),
                              .pointer = value.pointer,
                              .returns = plan->returns[planned - plan->sites.items],
                              .preservation = &planned->preservation};
        if (action == HP_RETURN)
            one.leads_to = HP_TO_CONSTANT;
        HP_PUSH(plan->arena, &redirections, one);
    }
    bool has_code = plan->request.object != NULL;
    return hp_plan_preservation(&(hp_register_query){.program = plan->program,
                                                     .records = plan->records,
                                                     .references = &plan->references,
                                                     .redirections = &redirections,
                                                     .link = has_code ? &plan->link : NULL,
                                                     .code = has_code ? code : NULL,
                                                     .is_rebuilt = plan->request.is_rebuilt});
}

static bool has_thunks(const hp_plan *plan) {
    HP_EACH (planned, &plan->sites)
        if (hp_needs_thunk(&planned->preservation))
            return true;
    return plan->link.thunks.count > 0;
}

hp_error *hp_plan_place(hp_plan *plan) {
    const hp_blueprint blueprint = {plan->program,   plan->records, &plan->request,
                                    &plan->sites,    &plan->zones,  &plan->facts,
                                    &plan->inlining, &plan->link,   plan->types};
    hp_placement placement;
    HP_ASSERT(plan->returns != NULL); /* hp_plan_sites has run */
    HP_TRY(hp_form_areas(&blueprint, &placement));
    HP_TRY(hp_assemble(&blueprint, &placement));
    /* The register analysis needs linked code, and its result holds for every address. */
    if (!plan->record) {
        HP_TRY(plan_registers(plan, &placement.areas.items[0].code));
        if (has_thunks(plan))
            HP_TRY(hp_assemble(&blueprint, &placement));
    }
    HP_TRY(hp_choose_addresses(&blueprint, &placement));
    plan->areas = placement.areas;
    plan->data = placement.data;
    plan->stack_guard = placement.stack_guard;
    plan->record = placement.record;
    plan->reused = placement.reused;
    return NULL;
}
