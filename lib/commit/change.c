#include "commit/change.h"

#include "base/clock.h"
#include "base/debug.h"
#include "commit/admission.h"
#include "commit/announce.h"
#include "commit/commit.h"
#include "commit/covering.h"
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

static hp_error *load(hp_session *session, hp_plan *plan) {
    session->deadline = hp_now() + session->options.timeout_ns;
    HP_TRY(hp_session_progress(session, NULL));
    HP_TRY(hp_load_patch(session, plan));
    HP_TRY(hp_connect_unwinders(session, plan->record));
    if (plan->request.object)
        HP_TRY(hp_announce_to_debuggers(session, plan->record));
    return hp_start_patch(session, plan);
}

typedef HP_VECTOR(hp_plan) plans;

static hp_error *load_all(hp_session *session, const plans *all) {
    HP_EACH (plan, all) {
        uint64_t planned_at = plan->record->header.address;
        HP_TRY(load(session, plan));
        /* The later patches of the bundle are linked to where this one was planned. */
        if (plan->record->header.address != planned_at && plan + 1 < all->items + all->count)
            return hp_fail(HOTPATCH_BUSY, "the process took the memory that was chosen for the "
                                          "patch; it is unchanged, so try again");
    }
    return NULL;
}

static hp_error *load_and_commit(hp_session *session, const plans *all) {
    HP_TRY(rehearse(session));
    if (session->options.dry_run)
        return NULL;
    hp_error *error = load_all(session, all);
    if (!error)
        return hp_commit(session);
    /* The load hooks of the bundle's earlier patches may have run. */
    if (all->count > 1)
        hp_ignore(hp_run_unload_hooks(session, session->options.timeout_ns));
    hp_ignore(hp_disconnect_unwinders(session));
    return error;
}

static hp_plan new_plan(hp_session *session, const hp_request *request) {
    return (hp_plan){session->arena, &session->program, &session->options, &session->records,
                     .request = *request};
}

static bool was_noted(const hp_records *records, const char *text) {
    HP_EACH (record, records)
        HP_EACH (fact, &(*record)->facts)
            if (fact->kind == HP_FACT_NOTED && strcmp(fact->value.text, text) == 0 &&
                ((*record)->is_on || (*record)->header.status.was_reverted))
                return true;
    return false;
}

static hp_error *find_repeated_notices(hp_session *session) {
    hp_program *program = &session->program;
    program->repeated_notices.count = 0;
    HP_EACH (text, &program->standing_notices)
        if (was_noted(&session->records, *text))
            HP_PUSH(session->arena, &program->repeated_notices, *text);
    return NULL;
}

static hp_error *place(hp_session *session, hp_plan *plan) {
    if (plan->request.object && !plan->request.build_id)
        hp_standing_notice(&session->program,
                           "the patch is tied to no build, and is bound by name");
    HP_TRY(find_repeated_notices(session));
    HP_TRY(hp_plan_place(plan));
    HP_TRY(hp_check_unwinding(session, plan->record));
    return hp_enlist(session, plan);
}

/* With --replace there may be patches to revert, although there is none to load. */
static hp_error *commit_without_loading(hp_session *session) {
    HP_EACH (record, &session->records)
        if (hp_is_involved(*record) && !session->report.changed)
            HP_TRY(rehearse(session));
    return finish(session);
}

/* Installed edits are known by the hash of their file. They take the place of the same edits that
 * were applied by hand. */
static hp_error *admit_stored(hp_session *session, const hp_request *stored, hp_bundle *lacking) {
    hp_request *planned = lacking->items;
    hp_record *twin = NULL;
    HP_EACH (record, &session->records)
        if ((*record)->is_on && memcmp((*record)->header.hash, planned->hash, HP_HASH_SIZE) == 0 &&
            strcmp((*record)->header.name.text, planned->name) == 0)
            twin = *record;
    if (twin) {
        HP_TRY(hp_admit(session, &(hp_bundle){planned, 1, 0}));
        twin->is_wanted = false;
    }
    memcpy(planned->hash, stored->hash, HP_HASH_SIZE);
    return twin ? NULL : hp_admit(session, lacking);
}

/* The hash of edits is of their sites and values, so they are resolved before all else. */
static hp_error *apply_edits(hp_session *session, const hp_request *request) {
    hp_plan plan = new_plan(session, request);
    hp_bundle lacking = {&plan.request, 1, 0};
    HP_EACH (record, &session->records)
        (*record)->is_wanted = (*record)->is_on && !session->options.replace;
    HP_TRY(hp_plan_sites(&plan));
    hp_error *error =
        request->build_id ? admit_stored(session, request, &lacking) : hp_admit(session, &lacking);
    session->report.hash = hp_hex(session->arena, plan.request.hash, HP_HASH_SIZE, "");
    HP_TRY(error);
    if (!lacking.count) {
        session->program.notices.count = 0;
        return commit_without_loading(session);
    }
    HP_TRY(place(session, &plan));
    return load_and_commit(session, &(plans){&plan, 1, 0});
}

static hp_error *apply_files(hp_session *session, hp_bundle bundle) {
    plans all = {0};
    session->report.hash = hp_hex(session->arena, bundle.items[0].hash, HP_HASH_SIZE, "");
    HP_TRY(hp_choose_modules(session, &bundle));
    HP_TRY(hp_admit(session, &bundle));
    if (!bundle.count)
        return commit_without_loading(session);
    HP_NEW(session->arena, all.items, bundle.count);
    HP_EACH (request, &bundle) {
        hp_plan *plan = &all.items[all.count++];
        *plan = new_plan(session, request);
        hp_bind_exports(session, request);
        HP_TRY(hp_plan_sites(plan));
        HP_TRY(place(session, plan));
    }
    return load_and_commit(session, &all);
}

hp_error *hp_apply(hp_session *session, const hp_bundle *bundle) {
    session->report.name = bundle->items[0].name;
    HP_TRY(begin(session));
    HP_TRY(bundle->items[0].object ? apply_files(session, *bundle)
                                   : apply_edits(session, bundle->items));
    return hp_note_covered(session, session->report.name);
}

hp_error *hp_revert(hp_session *session, const char *name) {
    const char *names = "";
    const char *others = "";
    const char *previous = "";
    HP_TRY(begin(session));
    HP_EACH (entry, &session->records) {
        hp_record *record = *entry;
        const hp_header *header = &record->header;
        if (!record->is_on)
            continue;
        record->is_wanted = name && strcmp(header->name.text, name) != 0;
        const char **list = record->is_wanted ? &others : &names;
        /* The patches of a bundle have one name, and were applied in a row. */
        if (strcmp(header->name.text, previous) != 0)
            *list =
                hp_format(session->arena, "%s%s%s", *list, **list ? ", " : "", header->name.text);
        previous = header->name.text;
        HP_EACH (site, &record->sites)
            if (!record->is_wanted && site->flags & HP_SITE_EVICTED)
                hp_notice(&session->program,
                          "%s is left as it is: the runtime has evicted or rewritten that code",
                          site->place.text);
        if (!record->is_wanted && name)
            session->report.hash = hp_hex(session->arena, header->hash, sizeof header->hash, "");
    }
    session->report.name = name ? hp_format(session->arena, "%s", name) : names;
    if (!*names && name && *others && strpbrk(name, "./"))
        hp_notice(&session->program, "give the patch's name, and not its file");
    if (!*names && *others)
        hp_notice(&session->program, "the patches that are applied: %s", others);
    if (!*names)
        return NULL;
    HP_TRY(rehearse(session));
    return finish(session);
}
