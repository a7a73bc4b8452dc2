/* Stale: which processes still run a file that has been replaced. */
#include "daemon/fleet/search.h"
#include "daemon/upgrade/dpkg.h"
#include "daemon/upgrade/inputs.h"
#include "daemon/upgrade/upgrade.h"

#include <string.h>

enum {
    /* The first process waits for all of dpkg's lists to come from the disk. */
    PACKAGES_TIMEOUT_MS = 30000
};

typedef struct {
    const call *request;
    json_t *packages; /* dpkg's cache; NULL in the first search */
} stale_query;

static void add_missing_debug_info(const call *request, const survey *found,
                                   const replaced_module *module, json_t *fields) {
    comparer_inputs inputs;
    bool is_known = strcmp(module->state, SURVEY_UPGRADED) != 0 &&
                    hp_succeeded(inputs_open(request, found, module, &inputs));
    json_object_set_new(fields, "missingDebugInfo",
                        is_known ? inputs_encode_missing(&inputs) : json_array());
}

static json_t *describe(void *context, const survey *found) {
    const stale_query *self = context;
    json_t *process = survey_encode_process(found);
    json_t *modules = json_array();
    const char *state = found->modules.items[0].state;
    HP_EACH (module, &found->modules) {
        json_t *fields = survey_encode_module(module);
        if (self->packages)
            dpkg_describe(self->packages, found, module, fields);
        if (call_flag(self->request->parameters, "findDebugInfo"))
            add_missing_debug_info(self->request, found, module, fields);
        json_array_append_new(modules, fields);
        state = strcmp(state, module->state) == 0 ? state : SURVEY_PARTLY_UPGRADED;
    }
    json_object_update_new(process, json_pack("{s:s,s:o}", "state", state, "modules", modules));
    return process;
}

static json_t *look_again(void *context, pid_t pid) {
    const stale_query *self = context;
    SURVEY(found);
    return hp_succeeded(survey_take(self->request, pid, &found)) && found.modules.count
               ? describe(context, &found)
               : NULL;
}

/* A search of its own, so that a slow or huge database costs only the versions. */
static void add_versions(const call *request, json_t *processes) {
    stale_query self = {request, json_object()};
    json_t *pids = json_array();
    for (size_t i = 0; i < json_array_size(processes); i++)
        if (!call_string(json_array_get(processes, i), "message"))
            json_array_append(pids, json_object_get(json_array_get(processes, i), "pid"));
    json_t *findings =
        search_with_service(&(search_job){look_again, &self, PACKAGES_TIMEOUT_MS, request}, pids);
    for (size_t i = 0, next = 0; i < json_array_size(processes); i++) {
        json_t *finding = json_array_get(findings, next);
        if (call_pid(finding) != call_pid(json_array_get(processes, i)))
            continue;
        next++;
        if (!call_flag(finding, "stalled"))
            json_array_set(processes, i, finding);
    }
    json_decref(findings);
    json_decref(pids);
    json_decref(self.packages);
}

json_t *stale_answer(call *request) {
    json_t *reply = NULL;
    json_t *failure = survey_search(request, describe, &(stale_query){request, NULL}, &reply);
    if (failure) {
        json_decref(reply);
        return failure;
    }
    json_t *result = json_object_get(reply, "parameters");
    json_t *processes = json_object_get(result, "processes");
    json_int_t exposed = 0;
    if (!call_flag(request->parameters, "withoutVersions"))
        add_versions(request, processes);
    for (size_t i = 0; i < json_array_size(processes); i++)
        exposed += strcmp(call_string(json_array_get(processes, i), "state"), SURVEY_UPGRADED) != 0;
    json_object_set_new(result, "exposed", json_integer(exposed));
    return reply;
}
