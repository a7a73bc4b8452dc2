#include "commit/change.h"

#include "base/clock.h"
#include "base/debug.h"
#include "commit/announce.h"
#include "commit/commit.h"
#include "commit/hooks.h"
#include "commit/load.h"
#include "commit/report.h"
#include "commit/unwinding.h"

#include <string.h>

static hp_error *begin(hp_session *session) {
    HP_TRY(hp_session_load_modules(session));
    if (!session->options.dry_run)
        return hp_settle(session);
    HP_EACH (record, &session->records)
        if ((*record)->header.status.intent)
            return hp_fail(HOTPATCH_DRIFT,
                           "a change to %s was cut short, and a dry run does not settle "
                           "it; `verify` does",
                           (*record)->header.name.text);
    return NULL;
}

static hp_record *applied_as(const hp_session *session, const char *name) {
    HP_EACH (record, &session->records)
        if ((*record)->is_on && strcmp((*record)->header.name.text, name) == 0)
            return *record;
    return NULL;
}

/* Computes the transition without writing, so that a refusal or drift shows before anything is
 * loaded. A dry run ends here. */
static hp_error *rehearse(hp_session *session) {
    hp_transition transition = {.arena = session->arena};
    HP_TRY(hp_plan_transition(session, &transition));
    session->report.changed = true;
    if (!session->options.dry_run)
        return NULL;
    session->report.threads_stopped = !session->options.immediate || transition.why_stop;
    return hp_report_changes(session, &transition, session->report.threads_stopped);
}

static hp_error *finish(hp_session *session) {
    return session->options.dry_run ? NULL : hp_commit(session);
}

/* Deals with a patch of the same name that is applied already. Sets `is_applied` if it is this very
 * patch, and intact. */
static hp_error *check_namesake(hp_session *session, const hp_request *request, bool *is_applied) {
    hp_record *namesake = applied_as(session, request->name);
    hp_layers layers = {0};
    hotpatch_patch found;
    session->report.hash = hp_hex(session->arena, request->hash, sizeof request->hash, "");
    if (!namesake)
        return NULL;
    HP_TRY(hp_collect_layers(session, session->arena, &layers));
    HP_TRY(hp_report_patch(session, &layers, namesake, &found));
    bool is_same = strcmp(found.hash, session->report.hash) == 0;
    hp_debug("the process holds a patch called %s, with %s hash; it is %s", request->name,
             is_same ? "the same" : "another", found.state);
    if (strcmp(found.state, "unloaded") == 0 || (session->options.replace && !is_same)) {
        namesake->is_wanted = false;
        return NULL;
    }
    if (!is_same)
        return hp_name_is_taken(request->name,
                                request->object ? "rename this one" : "choose another with --name");
    if (found.differences)
        return hp_fail(HOTPATCH_DRIFT,
                       "it was applied before, but %s now holds %s, not %s; revert it, then "
                       "apply it again",
                       found.differences->place, found.differences->found,
                       found.differences->expected);
    namesake->is_wanted = *is_applied = true;
    return NULL;
}

static hp_error *load(hp_session *session, hp_plan *plan) {
    session->deadline = hp_now() + session->options.timeout_ns;
    HP_TRY(hp_session_progress(session, NULL));
    HP_TRY(hp_load_patch(session, plan));
    HP_TRY(hp_connect_unwinders(session, plan->record));
    if (plan->request.object)
        HP_TRY(hp_announce_to_debuggers(session, plan->record));
    return hp_start_patch(session, plan);
}

static hp_error *load_and_commit(hp_session *session, hp_plan *plan) {
    HP_TRY(hp_plan_place(plan));
    HP_TRY(hp_check_unwinding(session, plan->record));
    HP_TRY(hp_enlist(session, plan));
    HP_TRY(rehearse(session));
    if (session->options.dry_run)
        return NULL;
    hp_error *error = load(session, plan);
    if (error) {
        hp_ignore(hp_disconnect_unwinders(session));
        return error;
    }
    return hp_commit(session);
}

hp_error *hp_apply(hp_session *session, const hp_request *request) {
    hp_plan plan = {session->arena, &session->program, &session->options, &session->records,
                    .request = *request};
    bool is_applied = false;
    session->report.name = request->name;
    HP_TRY(begin(session));
    HP_EACH (record, &session->records)
        (*record)->is_wanted = (*record)->is_on && !session->options.replace;
    /* A file's hash is known at once. That of edits is of their sites and values, once resolved. */
    if (!request->object)
        HP_TRY(hp_plan_sites(&plan));
    HP_TRY(check_namesake(session, &plan.request, &is_applied));
    if (request->object && !is_applied)
        HP_TRY(hp_plan_sites(&plan));
    if (!is_applied)
        return load_and_commit(session, &plan);
    session->program.notices.count = 0;
    HP_EACH (record, &session->records)
        if (hp_is_involved(*record) && !session->report.changed)
            HP_TRY(rehearse(session));
    return finish(session);
}

hp_error *hp_revert(hp_session *session, const char *name) {
    const char *names = "";
    const char *others = "";
    HP_TRY(begin(session));
    HP_EACH (entry, &session->records) {
        hp_record *record = *entry;
        const hp_header *header = &record->header;
        if (!record->is_on)
            continue;
        record->is_wanted = name && strcmp(header->name.text, name) != 0;
        const char **list = record->is_wanted ? &others : &names;
        *list = hp_format(session->arena, "%s%s%s", *list, **list ? ", " : "", header->name.text);
        HP_EACH (site, &record->sites)
            if (!record->is_wanted && site->flags & HP_SITE_EVICTED)
                hp_notice(&session->program,
                          "%s is left as it is: the runtime has evicted or rewritten that code",
                          site->place.text);
        if (!record->is_wanted && name)
            session->report.hash = hp_hex(session->arena, header->hash, sizeof header->hash, "");
    }
    session->report.name = name ? hp_format(session->arena, "%s", name) : names;
    if (!*names && *others)
        hp_notice(&session->program, "the patches that are applied: %s", others);
    if (!*names)
        return NULL;
    HP_TRY(rehearse(session));
    return finish(session);
}
