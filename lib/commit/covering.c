#include "commit/covering.h"

#include "commit/outline.h"
#include "commit/transition.h"

#include <string.h>

/* No version of the record has a flag for this. */
static bool is_wrapper(const hp_site *site) {
    const char *found = strstr(site->value.text, HP_WRAPPER_SUFFIX);
    return found && strcmp(found, HP_WRAPPER_SUFFIX) == 0;
}

static bool claims(const hp_record *record, const char *cve) {
    HP_EACH (fact, &record->facts)
        if (fact->kind == HP_FACT_CVE && strcmp(fact->value.text, cve) == 0)
            return true;
    return false;
}

/* A later patch that claims the same CVEs is a better fix for them. */
static bool claims_all_cves(const hp_record *newer, const hp_record *older) {
    HP_EACH (fact, &older->facts)
        if (fact->kind == HP_FACT_CVE && !claims(newer, fact->value.text))
            return false;
    return hp_fact_text(older, HP_FACT_CVE) != NULL;
}

static bool covers(const hp_layer *upper, const hp_record *record, const hp_site *site) {
    /* Two patches from diffs are judged by what they contain. */
    if (hp_fact_text(upper->record, HP_FACT_REBUILT) && hp_fact_text(record, HP_FACT_REBUILT))
        return false;
    return upper->record->is_wanted &&
           upper->record->header.status.order > record->header.status.order &&
           !is_wrapper(upper->site) &&
           memcmp(upper->site->patched, site->patched, site->size) != 0 &&
           !claims_all_cves(upper->record, record);
}

const hp_layer *hp_find_cover(const hp_layers *layers, const hp_record *record) {
    HP_EACH (site, &record->sites)
        for (size_t i = HP_RANK(layers, site->address);
             i > 0 && layers->items[i - 1].address == site->address; i--)
            if (site->kind != HP_SITE_HOP && covers(&layers->items[i - 1], record, site))
                return &layers->items[i - 1];
    return NULL;
}

hp_error *hp_note_covered(hp_session *session, const char *name) {
    HP_SCRATCH(scratch);
    hp_layers layers = {0};
    if (session->records.count < 2)
        return NULL;
    HP_TRY(hp_collect_layers(session, &scratch, &layers));
    HP_EACH (record, &session->records) {
        const hp_layer *cover = (*record)->is_wanted ? hp_find_cover(&layers, *record) : NULL;
        if (!cover)
            continue;
        const char *lower = (*record)->header.name.text;
        const char *upper = cover->record->header.name.text;
        if (!name || strcmp(name, lower) == 0 || strcmp(name, upper) == 0)
            hp_notice(&session->program,
                      "%s has no effect at %s until %s, which covers it, is reverted", lower,
                      cover->site->place.text, upper);
    }
    return NULL;
}
