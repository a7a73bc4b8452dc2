#include "daemon/fleet/expiry.h"

#include "base/error.h"
#include "daemon/fleet/exposure.h"
#include "daemon/fleet/install.h"
#include "daemon/fleet/retraction.h"
#include "daemon/fleet/search.h"
#include "daemon/log.h"
#include "daemon/options.h"
#include "daemon/store/deadlines.h"
#include "daemon/store/overdue.h"
#include "patch/request/relation.h"
#include "process/host.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <fcntl.h>
#include <string.h>
#include <syslog.h>
#include <unistd.h>

/* How long a revert may take before it is overdue, unless it has failed by then. */
enum {
    GRACE_MS = 10000
};

/* The notes that are looked at together, and the time at which they are. */
typedef struct {
    const json_t *notes;
    const char *hash;
    int64_t now;
    json_t *causes; /* as in overdue.h */
} expiry_round;

bool expiry_is_wanted(const call *request) {
    return json_is_number(json_object_get(request->parameters, "forSeconds"));
}

int64_t expiry_deadline(const call *request) {
    double seconds = json_number_value(json_object_get(request->parameters, "forSeconds"));
    return expiry_is_wanted(request) ? deadlines_now() + (int64_t)(seconds * 1000) : 0;
}

static void close_store(const store *patches) {
    if (patches->directory >= 0)
        close(patches->directory);
}

json_t *expiry_check(const call *request) {
    if (!expiry_is_wanted(request))
        return NULL;
    if (request->is_private)
        return call_error(EXIT_REFUSED,
                          "--for needs the service, which would revert the change, and it is not "
                          "running: systemctl enable --now hotpatchd");
    if (request->options.replace)
        return call_error(EXIT_REFUSED, "--for cannot go with --replace: the patches that were "
                                        "replaced would not come back when the time is up");
    store patches;
    json_t *failure =
        (request->options.dry_run ? store_open : store_create)(request->store, &patches);
    if (!failure && patches.directory >= 0 && faccessat(patches.directory, ".", W_OK, AT_EACCESS))
        failure = store_error(&patches, "write to");
    close_store(&patches);
    return failure;
}

static json_t *check_relations(const hotpatch_patch *wanted, const hotpatch_patch *held) {
    for (; held; held = held->next)
        for (const hotpatch_patch *one = wanted->modules ? wanted->modules : wanted; one;
             one = one->next) {
            hp_relation relation = hp_relate(one, held);
            if (strcmp(held->hash, wanted->hash) != 0 &&
                (relation == HP_SUPERSEDES || relation == HP_IS_CONTAINED))
                return call_error(EXIT_REFUSED,
                                  "it has fixes in common with %s, which would go too when the "
                                  "time is up; apply it without --for, or revert that first",
                                  held->name);
        }
    return NULL;
}

json_t *expiry_check_patch(const call *request, store_patch patch) {
    hotpatch *inspector = NULL;
    const hotpatch_patch *wanted = NULL;
    const hotpatch_patch *held = NULL;
    if (!expiry_is_wanted(request))
        return NULL;
    hotpatch_error *error = hotpatch_new(NULL, &inspector);
    /* The apply says what is wrong with a patch that cannot be read. */
    if (!error &&
        hp_succeeded(hotpatch_inspect(inspector, call_string(request->parameters, "name"),
                                      patch.bytes, patch.size, &wanted)) &&
        wanted->is_rebuilt)
        error = hotpatch_list(request->handle, request->pid, &held);
    json_t *refusal = error ? call_library_error(error) : check_relations(wanted, held);
    hotpatch_free(inspector);
    return refusal;
}

/* A fork has its parent's stack address, and the time in its parent's record. Its parent ID would
 * not do, since a daemon's parent exits. */
static bool covers(const json_t *note, pid_t pid, hp_origin origin, int64_t applied_at) {
    if (!call_pid(note) ||
        (applied_at != RETRACTION_ANY_TIME && applied_at != call_number(note, "appliedAt")))
        return false;
    if (call_pid(note) == pid && (uint64_t)call_number(note, "startedAt") == origin.started_at)
        return true;
    uint64_t made_at = (uint64_t)(call_number(note, "madeAt") * sysconf(_SC_CLK_TCK) / 1000);
    return origin.stack && origin.stack == (uint64_t)call_number(note, "stack") &&
           origin.started_at >= made_at;
}

static bool is_about(const json_t *note, const char *hash) {
    return call_string(note, "hash") && strcmp(call_string(note, "hash"), hash) == 0;
}

/* The latest command counts. NULL if no note covers the process. */
static const json_t *governing(const json_t *notes, const char *hash, pid_t pid,
                               int64_t applied_at) {
    hp_origin origin = hp_origin_of(pid);
    const json_t *latest = NULL;
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        if (is_about(note, hash) && covers(note, pid, origin, applied_at) &&
            (!latest || call_number(note, "madeAt") > call_number(latest, "madeAt")))
            latest = note;
    }
    return latest;
}

typedef struct {
    int64_t made_at, expires_at;
} note_times;

static json_t *write_note(const call *request, const store *patches, const json_t *change,
                          note_times times) {
    int64_t applied_at = 0;
    hp_origin origin = hp_origin_of(request->pid);
    hotpatch_error *error =
        retraction_applied_at(request->pid, call_string(change, "hash"), &applied_at);
    if (error)
        return call_library_error(error);
    json_t *options = json_copy(json_object_get(request->parameters, "options"));
    json_object_del(options, "classes");
    json_t *note =
        json_pack("{s:s,s:s,s:i,s:I,s:I,s:I,s:I,s:I,s:o*}", "name", call_string(change, "name"),
                  "hash", call_string(change, "hash"), "pid", request->pid, "startedAt",
                  (json_int_t)origin.started_at, "stack", (json_int_t)origin.stack, "appliedAt",
                  (json_int_t)applied_at, "madeAt", (json_int_t)times.made_at, "expiresAt",
                  (json_int_t)times.expires_at, "options", options);
    json_t *failure = deadlines_write(patches, note);
    json_decref(note);
    return failure;
}

/* A change that nobody would revert must not stay. */
static json_t *take_back(call *request, const json_t *change, const char *why) {
    if (!call_flag(change, "changed"))
        return call_error(EXIT_FAILED, "its time limit could not be changed: %s", why);
    bool is_back =
        hp_succeeded(hotpatch_revert(request->handle, request->pid, call_string(change, "name")));
    log_message(LOG_ERR, "%s in %d has no deadline, and %s: %s", call_string(change, "name"),
                request->pid, is_back ? "is reverted" : "stays", why);
    return call_error(EXIT_FAILED, "its deadline could not be noted: %s\n%s", why,
                      is_back ? "It has been reverted again."
                              : "Revert it yourself; `hotpatchctl verify` tells what state the "
                                "process is in.");
}

static bool has_deadline(const store *patches, const char *hash, pid_t pid) {
    json_t *notes = deadlines_list(patches, hash);
    bool has = call_number(governing(notes, hash, pid, RETRACTION_ANY_TIME), "expiresAt");
    json_decref(notes);
    return has;
}

json_t *expiry_note(call *request, int64_t began_at, json_t *reply) {
    const json_t *change = json_object_get(json_object_get(reply, "parameters"), "change");
    if (!call_string(change, "hash") || request->options.dry_run)
        return reply;
    store patches;
    bool is_wanted = expiry_is_wanted(request);
    json_t *failure = store_open(request->store, &patches);
    bool ends_limit =
        !failure && !is_wanted && has_deadline(&patches, call_string(change, "hash"), request->pid);
    if (!failure && (is_wanted || ends_limit))
        failure =
            write_note(request, &patches, change, (note_times){began_at, expiry_deadline(request)});
    close_store(&patches);
    if (failure && (is_wanted || ends_limit)) {
        json_t *error = take_back(request, change, call_message(failure));
        json_decref(reply);
        reply = error;
    } else if (ends_limit && !call_flag(change, "changed")) {
        call_add_notice(reply, json_string("it had a time limit, and now stays"));
    }
    json_decref(failure);
    return reply;
}

json_t *expiry_hand_over(const call *request, const store *patches, int64_t began_at,
                         json_t *reply) {
    const json_t *change = json_object_get(json_object_get(reply, "parameters"), "change");
    if (!call_string(change, "hash") || request->options.dry_run ||
        !has_deadline(patches, call_string(change, "hash"), request->pid))
        return reply;
    json_t *failure = write_note(request, patches, change, (note_times){began_at, 0});
    if (failure) {
        json_decref(reply);
        reply = call_error(EXIT_FAILED, "its time limit could not be lifted: %s",
                           call_message(failure));
    } else if (!call_flag(change, "changed")) {
        call_add_notice(reply, json_string("a process had it with a time limit, and now keeps it "
                                           "as long as it is installed"));
    }
    json_decref(failure);
    return reply;
}

/* An Install that fails for all of its processes has still put the patch in the store. */
static bool has_taken_effect(const json_t *reply) {
    const json_t *parameters = json_object_get(reply, "parameters");
    const json_t *results = json_object_get(parameters, "results");
    for (size_t i = 0; i < json_array_size(results); i++)
        if (json_object_get(json_array_get(results, i), "change"))
            return true;
    return !json_object_get(reply, "error") || json_object_get(parameters, "changed");
}

void expiry_announce(const call *request, json_t *reply) {
    if (expiry_is_wanted(request) && has_taken_effect(reply))
        json_object_set_new(json_object_get(reply, "parameters"), "expiresAt",
                            json_integer(expiry_deadline(request) / 1000));
}

static bool is_over(const json_t *note, int64_t now) {
    return call_number(note, "expiresAt") && call_number(note, "expiresAt") <= now;
}

static json_t *describe(const expiry_round *round, const json_t *note, pid_t pid) {
    const char *cause = is_over(note, round->now)
                            ? overdue_cause(round->causes, call_string(note, "hash"), pid)
                            : NULL;
    bool is_overdue = cause || is_over(note, round->now - GRACE_MS);
    return json_pack("{s:i,s:s,s:I,s:o*,s:s*}", "pid", pid, "name", call_string(note, "name"),
                     "expiresAt", call_number(note, "expiresAt") / 1000, "overdue",
                     is_overdue ? json_true() : NULL, "message", cause);
}

/* Once the time of an installed patch is up, it concerns each process that still holds it. */
static bool outlasts_install(const expiry_round *round, const json_t *note, pid_t pid) {
    const char *hash = call_string(note, "hash");
    int64_t applied_at = 0;
    if (call_pid(note) || !is_over(note, round->now))
        return false;
    return hp_succeeded(retraction_applied_at(pid, hash, &applied_at))
               ? applied_at != 0
               : overdue_cause(round->causes, hash, pid) != NULL;
}

static json_t *survey_one(void *context, pid_t pid) {
    const expiry_round *round = context;
    hp_origin origin = hp_origin_of(pid);
    json_t *rows = json_object();
    for (size_t i = 0; i < json_array_size(round->notes); i++) {
        const json_t *note = json_array_get(round->notes, i);
        const char *hash = call_string(note, "hash");
        int64_t applied_at = 0;
        if (hash && outlasts_install(round, note, pid))
            json_object_set_new(rows, hash, describe(round, note, pid));
        if (!hash || json_object_get(rows, hash) || !covers(note, pid, origin, RETRACTION_ANY_TIME))
            continue;
        if (!hp_succeeded(retraction_applied_at(pid, hash, &applied_at)))
            applied_at = RETRACTION_ANY_TIME;
        note = governing(round->notes, hash, pid, applied_at);
        if (call_number(note, "expiresAt"))
            json_object_set_new(rows, hash, describe(round, note, pid));
    }
    hotpatch_view *view = json_object_size(rows) ? exposure_open(pid) : NULL;
    json_t *finding = view ? exposure_choose(pid, view, "it has a change with a time limit") : NULL;
    json_object_set_new(finding, "rows", rows);
    hotpatch_view_free(view);
    return finding;
}

json_t *expiry_survey(const call *request, const store *patches) {
    json_t *notes = deadlines_list(patches, NULL);
    expiry_round round = {notes, .now = deadlines_now(), .causes = overdue_read(patches)};
    json_t *findings =
        json_array_size(notes)
            ? search_run(&(search_job){survey_one, &round, SEARCH_TIMEOUT_MS, request}, NULL)
            : NULL;
    json_t *all = NULL;
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        json_t *rows = json_object_get(finding, "rows");
        for (void *at = json_object_iter(rows); at; at = json_object_iter_next(rows, at)) {
            all = all ? all : json_array();
            json_object_set(json_object_iter_value(at), "command",
                            json_object_get(finding, "command"));
            json_array_append(all, json_object_iter_value(at));
        }
    }
    json_decref(findings);
    json_decref(round.causes);
    json_decref(notes);
    return all;
}

static bool is_due(const void *context, pid_t pid, int64_t applied_at) {
    const expiry_round *round = context;
    if (applied_at != RETRACTION_ANY_TIME)
        return is_over(governing(round->notes, round->hash, pid, applied_at), round->now);
    hp_origin origin = hp_origin_of(pid);
    for (size_t i = 0; i < json_array_size(round->notes); i++) {
        const json_t *note = json_array_get(round->notes, i);
        if (is_over(note, round->now) && is_about(note, round->hash) &&
            covers(note, pid, origin, applied_at))
            return true;
    }
    return false;
}

static bool uninstall(const call *sweep, const store *patches, const expiry_round *round,
                      const json_t *note) {
    json_t *entries = NULL;
    json_t *reply = store_list(patches, &entries);
    const json_t *entry = NULL;
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (is_about(json_array_get(entries, i), call_string(note, "hash")))
            entry = json_array_get(entries, i);
    /* The patch may have been given more time since the notes were listed. */
    if (entry && deadlines_of_entry(patches, entry) == call_number(note, "expiresAt")) {
        call request = *sweep;
        json_t *options = json_copy(json_object_get(entry, "options"));
        request.parameters = json_pack("{s:s}", "name", call_string(entry, "name"));
        hotpatch_error *error = options_read(options, &request.options)
                                    ? hotpatch_new(&request.options, &request.handle)
                                    : hp_out_of_memory();
        reply = error ? call_library_error(error) : uninstall_answer(&request);
        hotpatch_free(request.handle);
        options_clear(&request.options);
        json_decref(request.parameters);
        json_decref(options);
    }
    bool is_done = !json_object_get(reply, "error");
    overdue_add(round->causes, round->hash,
                json_object_get(json_object_get(reply, "parameters"), "results"), "uninstall");
    json_decref(reply);
    json_decref(entries);
    return is_done;
}

/* `outcomes` has the hashes that this round has dealt with, since one pass serves all their notes.
 */
static bool carry_out(const call *request, const store *patches, expiry_round *round,
                      const json_t *note, json_t *outcomes) {
    round->hash = call_string(note, "hash");
    if (!round->hash) {
        log_message(LOG_ERR, "cannot read %s in %s, so that change is not reverted",
                    call_string(note, "file"), patches->path);
        return true;
    }
    if (!call_pid(note))
        return uninstall(request, patches, round, note);
    retraction job = {request, round->hash, json_object_get(note, "options"),
                      is_due,  round,       json_array()};
    if (!json_object_get(outcomes, round->hash))
        json_object_set_new(outcomes, round->hash, json_boolean(retraction_run(&job)));
    overdue_add(round->causes, round->hash, job.results, "revert");
    json_decref(job.results);
    return call_flag(outcomes, round->hash);
}

/* A note that a change stays is needed only as long as a deadline for that patch is left. */
static void drop_needless(const store *patches) {
    json_t *notes = deadlines_list(patches, NULL);
    json_t *limited = json_object();
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        if (call_string(note, "hash") && call_number(note, "expiresAt"))
            json_object_set_new(limited, call_string(note, "hash"), json_true());
    }
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        if (!call_number(note, "expiresAt") && !call_flag(limited, call_string(note, "hash")))
            json_decref(deadlines_remove(patches, note));
    }
    json_decref(limited);
    json_decref(notes);
}

bool expiry_enforce(const call *request, const store *patches) {
    json_t *notes = deadlines_list(patches, NULL);
    json_t *outcomes = json_object();
    expiry_round round = {notes, .now = deadlines_now(), .causes = json_object()};
    bool is_done = true;
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        if (!is_over(note, round.now))
            continue;
        if (!call_is_cancelled(request) && carry_out(request, patches, &round, note, outcomes))
            json_decref(deadlines_remove(patches, note));
        else
            is_done = false;
    }
    overdue_write(patches, round.causes);
    drop_needless(patches);
    json_decref(round.causes);
    json_decref(outcomes);
    json_decref(notes);
    return is_done;
}
