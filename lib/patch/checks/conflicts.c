/* Checks that concern several sites at once, of the new patch and of those already applied. */
#include "arch/entry.h"
#include "base/debug.h"
#include "patch/checks/checks.h"

#include <string.h>

enum {
    MAX_REDIRECT_CHAIN = 64
};

/* The bytes that one site occupies. */
typedef struct {
    hp_range range;
    const hp_site *site;
    const char *owner;         /* the name of an applied patch, or NULL for a site of the new one */
    const hp_planned *planned; /* NULL for a site of an applied patch */
} claim;

typedef HP_VECTOR(claim) claims;

static int compare_claims(const void *left, const void *right) {
    const claim *a = left;
    const claim *b = right;
    if (a->range.start != b->range.start)
        return hp_compare(a->range.start, b->range.start);
    return hp_compare((uintptr_t)a->planned, (uintptr_t)b->planned);
}

static bool have_same_value(const hp_planned *a, const hp_planned *b) {
    hp_value first = a->values.first;
    hp_value second = b->values.first;
    return hp_is_entry(a) && hp_is_entry(b) && a->edit->action == b->edit->action &&
           a->edit->action != HP_WRAP && first.number == second.number &&
           first.pointer.symbol == second.pointer.symbol &&
           first.pointer.addend == second.pointer.addend;
}

hp_error *hp_merge_aliases(hp_arena *arena, hp_planned_list *sites, hp_symbol_list *also_named) {
    claims starts = {0};
    HP_EACH (planned, sites)
        HP_PUSH(arena, &starts, (claim){hp_span(planned->site.address, 1), .planned = planned});
    HP_SORT(&starts, compare_claims);
    for (size_t i = starts.count; i-- > 1;) {
        const hp_planned *first = starts.items[i - 1].planned;
        const hp_planned *second = starts.items[i].planned;
        if (first->site.address != second->site.address || first->site.kind != second->site.kind)
            continue;
        if (!have_same_value(first, second))
            return hp_refuse("%s and %s are the same site, and cannot both be changed",
                             first->edit->place, second->edit->place);
        hp_debug("%s and %s name one function", first->edit->place, second->edit->place);
        HP_PUSH(arena, also_named, second->place.symbol);
        sites->items[second - sites->items].edit = NULL;
    }
    size_t kept = 0;
    HP_EACH (planned, sites)
        if (planned->edit)
            sites->items[kept++] = *planned;
    sites->count = kept;
    return NULL;
}

static hp_error *collect_claims(const hp_checked *checked, claims *all) {
    HP_EACH (planned, checked->sites) {
        const hp_site *sites[] = {&planned->site, &planned->hop};
        for (size_t i = 0; i < HP_COUNT(sites); i++)
            if (sites[i]->size)
                HP_PUSH(
                    checked->program->arena, all,
                    (claim){hp_span(sites[i]->address, sites[i]->size), sites[i], NULL, planned});
    }
    HP_EACH (record, checked->records)
        HP_EACH (site, &(*record)->sites)
            if ((*record)->is_on && hp_site_is_mapped(checked->program->process, site))
                HP_PUSH(checked->program->arena, all,
                        (claim){hp_span(site->address, site->size), site,
                                (*record)->header.name.text, NULL});
    HP_SORT(all, compare_claims);
    return NULL;
}

/* A patch may lie over an applied one only on the same bytes, and as the same kind of site. */
static hp_error *check_overlaps(const hp_checked *checked, const claims *all) {
    for (size_t i = 0; i < all->count; i++) {
        const claim *a = &all->items[i];
        for (const claim *b = a + 1; b < all->items + all->count && b->range.start < a->range.end;
             b++) {
            const claim *own = b->planned ? b : a;
            const claim *other = b->planned ? a : b;
            bool stacks = other->owner && a->range.start == b->range.start &&
                          a->range.end == b->range.end && a->site->kind == b->site->kind;
            /* There a gate has no register with which to go on to another patch's. */
            if (HP_FAR_JUMP_NEEDS_REGISTER && own->planned &&
                own->planned->gate == HP_GATE_MID_FUNCTION)
                stacks = stacks && strcmp(other->owner, checked->request->name) == 0 &&
                         !checked->options->replace;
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
static uint64_t redirected_to(const hp_checked *checked, const claims *all, uint64_t function) {
    hp_instruction first;
    if (hp_instruction_at(checked->program, function, &first))
        function = hp_entry_address(&first);
    uint64_t next = 0;
    for (size_t i = HP_RANK(all, function); i > 0 && all->items[i - 1].range.start == function;
         i--) {
        const claim *found = &all->items[i - 1];
        /* In a record, a hop follows the site of its entry. */
        const hp_site *site =
            found->site->kind == HP_SITE_HOP && found->owner ? found->site - 1 : found->site;
        if (found->planned && hp_is_entry(found->planned))
            return found->planned->values.first.is_address ? found->planned->values.first.number
                                                           : 0;
        if (found->owner && site->kind == HP_SITE_ENTRY && !checked->options->replace)
            next = site->destination;
    }
    return next;
}

hp_error *hp_check_conflicts(const hp_checked *checked) {
    claims all = {0};
    HP_TRY(collect_claims(checked, &all));
    HP_TRY(check_overlaps(checked, &all));
    HP_EACH (planned, checked->sites) {
        uint64_t start = planned->function.range.start;
        if (!hp_is_entry(planned) && start && hp_traits_of(planned)->is_code &&
            redirected_to(checked, &all, start))
            hp_notice(checked->program,
                      "%s lies in a function that is replaced, and acts only where the old "
                      "code still runs",
                      planned->edit->place);
        uint64_t at = hp_is_entry(planned) ? redirected_to(checked, &all, start) : 0;
        for (int steps = 0; at; steps++, at = redirected_to(checked, &all, at))
            if (at == start || steps == MAX_REDIRECT_CHAIN)
                return hp_refuse(
                    "redirecting %s to %s makes a circle, in which calls would spin for ever",
                    planned->edit->place, planned->edit->value.text);
    }
    return NULL;
}
