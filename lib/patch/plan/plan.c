/* The order of planning, and the checks that concern several sites. */
#include "patch/plan/plan.h"

#include <sha2.h>
#include <string.h>

enum {
    MAX_REDIRECT_CHAIN = 64
};

hp_error *hp_add_zones(hp_plan *plan, const hp_function *function, uint64_t when) {
    hp_ranges pieces = {0};
    HP_TRY(hp_function_pieces(plan->program, function, &pieces));
    HP_EACH (piece, &pieces)
        HP_PUSH(plan->arena, &plan->zones, (hp_zone){*piece, when});
    return NULL;
}

static hp_error *add_waits(hp_plan *plan) {
    hp_function function;
    HP_EACH (name, &plan->request.off_stack) {
        hp_place place;
        HP_TRY(hp_resolve(plan->program, *name, &place));
        if (!hp_function_at(plan->program, place.address, &function))
            return hp_refuse("%s is not a function whose bounds are known", *name);
        HP_TRY(hp_add_zones(plan, &function, HP_ZONE_APPLY | HP_ZONE_REVERT | HP_ZONE_ALWAYS));
    }
    HP_EACH (planned, &plan->sites)
        if (planned->site.kind == HP_SITE_ENTRY && planned->value.is_address &&
            !planned->value.in_patch &&
            hp_function_at(plan->program, planned->value.number, &function))
            HP_TRY(hp_add_zones(plan, &function, HP_ZONE_REVERT));
    return NULL;
}

typedef struct {
    hp_range range;
    const hp_site *site;
    const char *owner; /* NULL for this plan's */
    hp_planned *planned;
} claim;

typedef HP_VECTOR(claim) claims;

static int compare_claims(const void *left, const void *right) {
    const claim *a = left;
    const claim *b = right;
    if (a->range.start != b->range.start)
        return hp_compare(a->range.start, b->range.start);
    return hp_compare((uintptr_t)a->planned, (uintptr_t)b->planned);
}

static bool same_value(const hp_planned *a, const hp_planned *b) {
    return a->site.kind == HP_SITE_ENTRY && b->site.kind == HP_SITE_ENTRY &&
           a->edit->action == b->edit->action && a->edit->action != HP_WRAP &&
           a->value.number == b->value.number &&
           a->value.pointer.symbol == b->value.pointer.symbol &&
           a->value.pointer.addend == b->value.pointer.addend;
}

/* Aliases may each be given the same replacement. */
static hp_error *merge_aliases(hp_plan *plan) {
    claims starts = {0};
    HP_EACH (planned, &plan->sites)
        HP_PUSH(plan->arena, &starts,
                (claim){hp_span(planned->site.address, 1), .planned = planned});
    HP_SORT(&starts, compare_claims);
    for (size_t i = starts.count; i-- > 1;) {
        hp_planned *first = starts.items[i - 1].planned;
        hp_planned *second = starts.items[i].planned;
        if (first->site.address != second->site.address || first->site.kind != second->site.kind)
            continue;
        if (!same_value(first, second))
            return hp_refuse("%s and %s are the same site, and cannot both be changed",
                             first->edit->place, second->edit->place);
        HP_PUSH(plan->arena, &plan->named, second->place.symbol);
        second->edit = NULL;
    }
    size_t kept = 0;
    HP_EACH (planned, &plan->sites)
        if (planned->edit)
            plan->sites.items[kept++] = *planned;
    plan->sites.count = kept;
    return NULL;
}

static hp_error *collect_claims(hp_plan *plan, claims *all) {
    HP_EACH (planned, &plan->sites) {
        const hp_site *sites[] = {&planned->site, &planned->hop};
        for (size_t i = 0; i < HP_COUNT(sites); i++)
            if (sites[i]->size)
                HP_PUSH(
                    plan->arena, all,
                    (claim){hp_span(sites[i]->address, sites[i]->size), sites[i], NULL, planned});
    }
    HP_EACH (record, plan->records)
        HP_EACH (site, &(*record)->sites)
            if ((*record)->is_on && hp_site_is_mapped(plan->program->process, site))
                HP_PUSH(plan->arena, all,
                        (claim){hp_span(site->address, site->size), site,
                                (*record)->header.name.text, NULL});
    HP_SORT(all, compare_claims);
    return NULL;
}

/* Edits stack only on the very same site. */
static hp_error *check_overlaps(const claims *all) {
    for (size_t i = 0; i < all->count; i++) {
        const claim *a = &all->items[i];
        for (const claim *b = a + 1; b < all->items + all->count && b->range.start < a->range.end;
             b++) {
            const claim *own = b->planned ? b : a;
            const claim *other = b->planned ? a : b;
            bool stacks = other->owner && a->range.start == b->range.start &&
                          a->range.end == b->range.end && a->site->kind == b->site->kind;
            if (!own->planned || stacks)
                continue;
            if (!other->planned)
                return hp_refuse(
                    "%s overlaps %s, which the patch %s has changed; revert that first",
                    own->planned->edit->place, other->site->place.text, other->owner);
            return hp_refuse("%s and %s overlap, and cannot both be changed",
                             other->planned->edit->place, own->planned->edit->place);
        }
    }
    return NULL;
}

/* Where a call of this function will arrive next, or 0 if it is not redirected to another. */
static uint64_t redirected_to(const hp_plan *plan, const claims *all, uint64_t function) {
    hp_instruction first;
    if (hp_instruction_at(plan->program, function, &first) && first.is_landing_pad)
        function += first.size;
    uint64_t next = 0;
    for (size_t i = HP_RANK(all, function); i > 0 && all->items[i - 1].range.start == function;
         i--) {
        const claim *found = &all->items[i - 1];
        const hp_site *site =
            found->site->kind == HP_SITE_HOP && found->owner ? found->site - 1 : found->site;
        if (found->planned && found->planned->site.kind == HP_SITE_ENTRY)
            return found->planned->value.is_address ? found->planned->value.number : 0;
        if (found->owner && site->kind == HP_SITE_ENTRY && !plan->options->replace)
            next = site->destination;
    }
    return next;
}

static hp_error *check_together(hp_plan *plan) {
    claims all = {0};
    HP_TRY(collect_claims(plan, &all));
    HP_TRY(check_overlaps(&all));
    HP_EACH (planned, &plan->sites) {
        hp_site_kind kind = planned->site.kind;
        uint64_t start = planned->function.range.start;
        if (kind != HP_SITE_ENTRY && start && hp_is_code_kind(kind) &&
            redirected_to(plan, &all, start))
            hp_notice(plan->program,
                      "%s lies in a function that is replaced, and acts only where the old "
                      "code still runs",
                      planned->edit->place);
        uint64_t at = kind == HP_SITE_ENTRY ? redirected_to(plan, &all, start) : 0;
        for (int steps = 0; at; steps++, at = redirected_to(plan, &all, at))
            if (at == start || steps == MAX_REDIRECT_CHAIN)
                return hp_refuse(
                    "redirecting %s to %s makes a circle, in which calls would spin for ever",
                    planned->edit->place, planned->edit->value.text);
    }
    return NULL;
}

/* Edits are the same if they do the same, however they were spelled. */
static void hash_edits(hp_plan *plan) {
    SHA2_CTX hash;
    SHA256Init(&hash);
    HP_EACH (planned, &plan->sites) {
        const uint64_t facts[] = {planned->site.address, planned->site.kind,
                                  planned->site.size,    planned->edit->action,
                                  planned->value.number, planned->second.number};
        SHA256Update(&hash, (const uint8_t *)facts, sizeof facts);
    }
    SHA256Final(plan->request.hash, &hash);
}

hp_error *hp_plan_sites(hp_plan *plan) {
    HP_TRY(hp_check_pin(plan));
    for (size_t i = 0; i < plan->options->off_stack_count; i++)
        HP_PUSH(plan->arena, &plan->request.off_stack, plan->options->off_stack[i]);
    HP_TRY(hp_expand_methods(plan));
    HP_EACH (edit, &plan->request.edits) {
        hp_planned planned = {.edit = edit};
        HP_TRY(hp_locate_site(plan, &planned));
        HP_PUSH(plan->arena, &plan->sites, planned);
    }
    if (plan->request.object)
        HP_TRY(hp_hand_to_linker(plan));
    HP_EACH (planned, &plan->sites)
        HP_TRY(hp_evaluate_values(plan, planned));
    HP_TRY(merge_aliases(plan));
    HP_TRY(hp_hand_over_entries(plan));
    HP_EACH (planned, &plan->sites) {
        if (!planned->edit->expect)
            continue;
        planned->site.flags |= HP_SITE_EXPECTED;
        HP_TRY(hp_check_expectation(plan, planned));
    }
    HP_TRY(check_together(plan));
    HP_TRY(hp_check_copies(plan));
    HP_TRY(add_waits(plan));
    HP_TRY(hp_note_generated_code(plan));
    if (!plan->request.object)
        hash_edits(plan);
    return hp_arena_check(plan->arena);
}
