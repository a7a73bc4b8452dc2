#include "daemon/server/methods.h"

#include "daemon/edits.h"
#include "daemon/encode.h"
#include "daemon/fleet/expiry.h"
#include "daemon/fleet/install.h"
#include "daemon/fleet/remarks.h"
#include "daemon/fleet/selectors.h"
#include "daemon/fleet/witness.h"
#include "daemon/options.h"
#include "daemon/outcome.h"
#include "daemon/patch_files.h"
#include "daemon/server/looking.h"
#include "daemon/store/failures.h"
#include "daemon/upgrade/upgrade.h"
#include "daemon/verbose.h"
#include "process/host.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <stdlib.h>
#include <string.h>

static json_t *after_change(const call *request, json_t *reply) {
    if (!request->options.dry_run && !json_object_get(reply, "error"))
        witness_change(request->store, request->pid);
    return reply;
}

static json_t *after_patching(call *request, int64_t began_at, hotpatch_error *error) {
    json_t *reply = expiry_note(request, began_at, outcome_of_change(request, error));
    remarks_add_from_store(request, reply);
    return after_change(request, reply);
}

static json_t *apply(call *request) {
    int64_t began_at = failures_now_ms();
    size_t size = 0;
    void *patch = proto_decode_bytes(call_string(request->parameters, "patch"), &size);
    if (!patch)
        return call_invalid_parameter("patch");
    const char *name = call_string(request->parameters, "name");
    json_t *reply = expiry_check_patch(request, (store_patch){patch, size});
    if (!reply)
        reply = after_patching(request, began_at,
                               hotpatch_apply(request->handle, request->pid, name, patch, size));
    free(patch);
    return reply;
}

static json_t *redirect(call *request) {
    int64_t began_at = failures_now_ms();
    return after_patching(request, began_at, edits_apply(request, EDITS_REDIRECT));
}

static json_t *set(call *request) {
    int64_t began_at = failures_now_ms();
    return after_patching(request, began_at, edits_apply(request, EDITS_SET));
}

static const char *check_install(const json_t *parameters) {
    json_int_t pid = call_number(parameters, "pinTo");
    if (pid < 0 || pid > INT_MAX)
        return "pinTo";
    return !call_string(parameters, "patch") ==
                   !json_array_size(json_object_get(parameters, "edits"))
               ? "patch"
               : NULL;
}

static const char *check_revert(const json_t *parameters) {
    bool has_name = call_string(parameters, "name");
    return call_flag(parameters, "allPatches") == has_name ? "name" : NULL;
}

static json_t *revert(call *request) {
    const char *name = call_string(request->parameters, "name");
    hotpatch_error *error = hotpatch_revert(request->handle, request->pid, name);
    return after_change(request, outcome_of_change(request, error));
}

static void list_one_of_all(hotpatch *handle, pid_t pid, json_t *reply) {
    const hotpatch_patch *patches = NULL;
    hotpatch_error *error = hotpatch_list(handle, pid, &patches);
    if (!error && patches)
        json_array_append_new(json_object_get(json_object_get(reply, "parameters"), "processes"),
                              encode_process(pid, hotpatch_command(handle), patches));
    else if (error && (hotpatch_error_code(error) == HOTPATCH_BUSY ||
                       hotpatch_error_code(error) == HOTPATCH_DRIFT))
        call_add_notice(reply,
                        json_sprintf("%d is left out: %s", pid, hotpatch_error_message(error)));
    hotpatch_error_free(error);
}

/* As a dry run, because no process may be stopped that the caller did not name. */
static json_t *list_all(call *request) {
    HP_SCRATCH(scratch);
    hp_process_ids ids = {0};
    hotpatch_options options = request->options;
    hotpatch *handle = NULL;
    options.dry_run = true;
    hotpatch_error *error = hp_list_processes(&scratch, &ids);
    error = error ? error : hotpatch_new(&options, &handle);
    if (error)
        return outcome_of_failure(request, error);
    json_t *reply = json_pack("{s:{s:[],s:[]}}", "parameters", "processes", "notices");
    HP_EACH (id, &ids) {
        verbose_set_target(*id);
        list_one_of_all(handle, *id, reply);
    }
    verbose_set_target(0);
    verbose_log("looked for patches in %zu processes", ids.count);
    hotpatch_free(handle);
    return reply;
}

static json_t *as_processes(const call *request, const hotpatch_patch *patches) {
    return json_pack("[o]",
                     encode_process(request->pid, hotpatch_command(request->handle), patches));
}

static json_t *list(call *request) {
    const hotpatch_patch *patches = NULL;
    if (!request->pid)
        return list_all(request);
    hotpatch_error *error = hotpatch_list(request->handle, request->pid, &patches);
    return error ? outcome_of_failure(request, error)
                 : outcome_with(request, "processes", as_processes(request, patches));
}

static json_t *symbols(call *request) {
    const hotpatch_symbol *found = NULL;
    hotpatch_error *error = hotpatch_symbols(request->handle, request->pid,
                                             call_string(request->parameters, "pattern"), &found);
    return error ? outcome_of_failure(request, error)
                 : outcome_with(request, "symbols", encode_symbols(found));
}

static const char *check_sites(const json_t *parameters) {
    return !call_string(parameters, "function") == !call_string(parameters, "to") ? "function"
                                                                                  : NULL;
}

static json_t *sites(call *request) {
    const char *function = call_string(request->parameters, "function");
    const char *to = call_string(request->parameters, "to");
    const hotpatch_site *found = NULL;
    hotpatch_error *error = to ? hotpatch_sites_to(request->handle, request->pid, to, &found)
                               : hotpatch_sites_in(request->handle, request->pid, function, &found);
    return error ? outcome_of_failure(request, error)
                 : outcome_with(request, "sites", encode_sites(found));
}

/* The worker of the call before has already seen this message, by peeking at the connection. */
static json_t *cancel(call *request) {
    (void)request;
    return json_pack("{s:{}}", "parameters");
}

static json_t *get_info(call *request) {
    (void)request;
    return json_pack("{s:{s:s,s:s,s:s,s:s,s:[s,s]}}", "parameters", "vendor", "hotpatch", "product",
                     "hotpatchd", "version", HOTPATCH_VERSION, "url", "", "interfaces",
                     PROTO_SERVICE_INTERFACE, PROTO_INTERFACE);
}

static json_t *get_description(call *request) {
    const char *name = call_string(request->parameters, "interface");
    const char *text = proto_interface_text(name, strlen(name));
    return text ? json_pack("{s:{s:s}}", "parameters", "description", text)
                : call_service_error("InterfaceNotFound", "interface", name);
}

static const call_method methods[] = {
    {PROTO_SERVICE_INTERFACE ".GetInfo", get_info, .audience = CALL_FOR_ANYONE},
    {PROTO_SERVICE_INTERFACE ".GetInterfaceDescription", get_description,
     .audience = CALL_FOR_ANYONE},
    {PROTO_CANCEL, cancel, .audience = CALL_FOR_ANYONE},
    {PROTO_INTERFACE ".Apply", apply, CALL_FOR_MEMBERS, CALL_CHANGES_TARGET, CALL_NEEDS_TARGET,
     CALL_ALL_WITH_BUILD, .reports_missing_debug_info = true, .writes_symbol_files = true},
    {PROTO_INTERFACE ".Redirect", redirect, CALL_FOR_MEMBERS, CALL_CHANGES_TARGET,
     CALL_NEEDS_TARGET, CALL_ALL_JVMS, .reports_missing_debug_info = true},
    {PROTO_INTERFACE ".Set", set, CALL_FOR_MEMBERS, CALL_CHANGES_TARGET, CALL_NEEDS_TARGET,
     CALL_ALL_JVMS, .reports_missing_debug_info = true},
    {PROTO_INTERFACE ".Revert", revert, CALL_FOR_MEMBERS, CALL_CHANGES_TARGET, CALL_NEEDS_TARGET,
     CALL_ALL_WITH_PATCH, .check = check_revert, .reports_missing_debug_info = true},
    {PROTO_INTERFACE ".List", list, CALL_FOR_MEMBERS, CALL_READS, CALL_OPTIONAL_TARGET,
     CALL_ALL_WITH_PATCH, .merged_list = "processes", .merges_after_error = true},
    {PROTO_INTERFACE ".Verify", looking_verify, CALL_FOR_MEMBERS, CALL_READS, CALL_NEEDS_TARGET,
     CALL_ALL_WITH_PATCH, .merged_list = "processes", .merges_after_error = true},
    {PROTO_INTERFACE ".ListCore", looking_list_core, CALL_FOR_MEMBERS, .effect = CALL_READS,
     .writes_symbol_files = true},
    {PROTO_INTERFACE ".Get", looking_get, CALL_FOR_MEMBERS, CALL_READS, CALL_NEEDS_TARGET,
     CALL_ALL_IS_REFUSED, .merged_list = "values", .reports_missing_debug_info = true},
    {PROTO_INTERFACE ".Disassemble", looking_disassemble, CALL_FOR_MEMBERS, CALL_READS,
     CALL_NEEDS_TARGET, CALL_ALL_IS_REFUSED, .merged_list = "lines",
     .reports_missing_debug_info = true},
    {PROTO_INTERFACE ".Symbols", symbols, CALL_FOR_MEMBERS, CALL_READS, CALL_NEEDS_TARGET,
     CALL_ALL_IS_REFUSED, .merged_list = "symbols"},
    {PROTO_INTERFACE ".Sites", sites, CALL_FOR_MEMBERS, CALL_READS, CALL_NEEDS_TARGET,
     CALL_ALL_IS_REFUSED, .check = check_sites, .merged_list = "sites",
     .reports_missing_debug_info = true},
    {PROTO_INTERFACE ".Inspect", inspect_answer, CALL_FOR_MEMBERS, .effect = CALL_READS},
    {PROTO_INTERFACE ".Pack", pack_answer, CALL_FOR_MEMBERS, CALL_READS, CALL_OPTIONAL_TARGET,
     .all = CALL_ALL_IS_REFUSED},
    {PROTO_INTERFACE ".Install", install_answer, CALL_FOR_OWNER, .effect = CALL_CHANGES_STORE,
     .check = check_install},
    {PROTO_INTERFACE ".Uninstall", uninstall_answer, CALL_FOR_OWNER, .effect = CALL_CHANGES_STORE},
    {PROTO_INTERFACE ".Status", status_answer, CALL_FOR_OWNER, .effect = CALL_READS},
    {PROTO_INTERFACE ".Stale", stale_answer, CALL_FOR_MEMBERS, CALL_READS, CALL_OPTIONAL_TARGET,
     CALL_ALL_STALE, .takes_debug_directories = true},
    {PROTO_INTERFACE ".Upgrade", upgrade_answer, CALL_FOR_MEMBERS, CALL_CHANGES_TARGET,
     CALL_NEEDS_TARGET, CALL_ALL_STALE, .writes_symbol_files = true,
     .takes_debug_directories = true},
};

const call_method *methods_find(const char *name) {
    for (size_t i = 0; i < HP_COUNT(methods); i++)
        if (strcmp(methods[i].name, name) == 0)
            return &methods[i];
    return NULL;
}

static bool names_targets_rightly(const call_method *method, const json_t *parameters) {
    const json_t *pid = json_object_get(parameters, "pid");
    if (json_is_integer(pid) && !call_is_pid(pid))
        return false;
    int count = selectors_count(parameters);
    return count == 1 || (count == 0 && method->targeting != CALL_NEEDS_TARGET);
}

const char *methods_check(const call_method *method, json_t *parameters,
                          char room[static PROTO_FIELD_NAME_SIZE]) {
    if (parameters && !json_is_object(parameters) && !json_is_null(parameters))
        return "parameters";
    const char *dot = strrchr(method->name, '.');
    const char *interface = proto_interface_text(method->name, (size_t)(dot - method->name));
    const char *invalid =
        proto_check_fields(interface, proto_parameters_of(interface, dot + 1), parameters, room);
    if (invalid)
        return invalid;
    if (!names_targets_rightly(method, parameters))
        return "pid";
    const json_t *span = json_object_get(parameters, "forSeconds");
    if (json_is_number(span) &&
        (json_number_value(span) <= 0 || json_number_value(span) > PROTO_MAX_FOR_SECONDS))
        return "forSeconds";
    invalid = selectors_out_of_range(parameters);
    invalid = invalid ? invalid : options_out_of_range(json_object_get(parameters, "options"));
    return invalid || !method->check ? invalid : method->check(parameters);
}
