#include "patch/checks/earlier.h"

#include "patch/checks/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_VERSION_WITH_INLINING = 3
};

static const char *address_key(hp_arena *arena, uint64_t address) {
    return hp_format(arena, "%#" PRIx64, address);
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const hp_earlier_copy *)a)->key, ((const hp_earlier_copy *)b)->key);
}

/* Whether the new patch takes over this site of an applied one. A wrapper does not, since it still
 * calls the older code. The exception is `subject`, the site whose copies are being sought: whoever
 * wraps that site wants its older code to run. */
static bool is_taken_over(const hp_checked *checked, const hp_planned *subject,
                          const hp_site *site) {
    HP_EACH (planned, checked->sites)
        if (planned->site.address == site->address)
            return planned == subject || planned->edit->action != HP_WRAP;
    return false;
}

/* Whether the new patch ends all calls of this function of an applied one. A function that no site
 * leads to is a helper, and lives while any site leads into the patch. */
static bool is_retired(const hp_checked *checked, const hp_planned *subject,
                       const hp_record *record, uint64_t function) {
    bool is_destination = false;
    HP_EACH (site, &record->sites)
        is_destination = is_destination || site->destination == function;
    HP_EACH (site, &record->sites) {
        bool leads_there = is_destination ? site->destination == function
                                          : hp_contains(record->header.region, site->destination);
        if (leads_there && !is_taken_over(checked, subject, site))
            return false;
    }
    return true;
}

/* A patch from comparing two builds has code of that module alone. */
static bool is_rebuilt_from_other_module(const hp_checked *checked, const hp_record *record) {
    bool is_rebuilt = false;
    HP_EACH (fact, &record->facts) {
        is_rebuilt = is_rebuilt || fact->kind == HP_FACT_REBUILT;
        if (fact->kind != HP_FACT_BUILD_ID)
            continue;
        HP_EACH (planned, checked->sites)
            if (hp_is_entry(planned) && planned->function.module &&
                strcmp(planned->function.module->image->build_id, fact->value.text) == 0)
                return false;
    }
    return is_rebuilt;
}

static hp_error *index_record(const hp_checked *checked, const hp_record *record,
                              hp_earlier_copies *index) {
    hp_arena *arena = checked->program->arena;
    bool is_known = record->header.version >= FIRST_VERSION_WITH_INLINING;
    HP_EACH (fact, &record->facts) {
        is_known = is_known && fact->kind != HP_FACT_NO_DEBUG_INFO;
        if (fact->kind != HP_FACT_INLINED)
            continue;
        const char *key = fact->identity ? address_key(arena, fact->identity) : fact->value.text;
        HP_PUSH(arena, index, (hp_earlier_copy){key, record, fact});
    }
    if (!is_known && record->functions.count && !is_rebuilt_from_other_module(checked, record) &&
        !is_retired(checked, NULL, record, UINT64_MAX))
        hp_notice(
            checked->program,
            "copies inlined in the patch %s could not be checked: it has no debug information",
            record->header.name.text);
    return NULL;
}

hp_error *hp_index_earlier_copies(const hp_checked *checked, hp_earlier_copies *index) {
    bool has_entries = false;
    HP_EACH (planned, checked->sites)
        has_entries = has_entries || (hp_is_entry(planned) && planned->function.module);
    HP_EACH (record, checked->records)
        if (has_entries && (*record)->is_on && !checked->options->replace)
            HP_TRY(index_record(checked, *record, index));
    HP_SORT(index, compare_keys);
    return NULL;
}

static void find_inlined(const hp_checked *checked, const hp_earlier_copies *index,
                         const hp_planned *planned, const char *key, hp_findings *copies) {
    hp_program *program = checked->program;
    const hp_earlier_copy wanted = {.key = key};
    const hp_earlier_copy *copy =
        bsearch(&wanted, index->items, index->count, sizeof wanted, compare_keys);
    while (copy && copy > index->items && compare_keys(copy - 1, &wanted) == 0)
        copy--;
    for (; copy && copy < index->items + index->count && compare_keys(copy, &wanted) == 0; copy++)
        if (!is_retired(checked, planned, copy->record, copy->fact->range.start))
            hp_add_finding(program->arena, copies,
                           hp_format(program->arena, "a copy inlined in %s",
                                     hp_describe(program, copy->fact->range.start)));
}

static void find_inlined_by_any_name(const hp_checked *checked, const hp_earlier_copies *index,
                                     const hp_planned *planned, hp_findings *copies) {
    hp_arena *arena = checked->program->arena;
    size_t count = 0;
    const hp_symbol_entry *names = hp_names_of(checked->program, &planned->function, &count);
    find_inlined(checked, index, planned, address_key(arena, planned->function.range.start),
                 copies);
    for (size_t i = 0; i < count; i++) {
        const char *name = hp_source_name(arena, names[i].symbol);
        find_inlined(checked, index, planned, name, copies);
        const char *plain = names[i].symbol->is_local ? hp_unqualified_name(arena, name) : NULL;
        if (plain)
            find_inlined(checked, index, planned, plain, copies);
    }
}

static hp_error *find_direct_calls(const hp_checked *checked, const hp_planned *planned,
                                   const hp_record *record, uint64_t replacement,
                                   hp_findings *copies) {
    hp_program *program = checked->program;
    HP_EACH (function, &record->functions) {
        HP_SCRATCH(scratch);
        hp_instructions body = {0};
        HP_TRY(hp_decode_range(program, &scratch, function->range, &body, NULL));
        HP_EACH (one, &body)
            if (one->relative.size && one->target == replacement &&
                !strstr(function->name, ".cold") &&
                !is_retired(checked, planned, record, function->range.start))
                hp_add_finding(program->arena, copies,
                               hp_format(program->arena, "%s, called directly from %s",
                                         hp_describe(program, replacement),
                                         hp_describe(program, one->address)));
    }
    return NULL;
}

hp_error *hp_find_earlier_copies(const hp_checked *checked, const hp_earlier_copies *index,
                                 const hp_planned *planned, hp_findings *copies) {
    if (index->count && hp_is_entry(planned) && planned->function.module)
        find_inlined_by_any_name(checked, index, planned, copies);
    if (checked->options->replace || !hp_is_patched(checked->program, planned->site.address))
        return NULL;
    HP_EACH (record, checked->records)
        HP_EACH (site, &(*record)->sites)
            if ((*record)->is_on && site->address == planned->site.address &&
                hp_contains((*record)->header.region, site->destination))
                HP_TRY(find_direct_calls(checked, planned, *record, site->destination, copies));
    return NULL;
}
