/* The table of methods, each a call into the library. */
#include "daemon/call.h"
#include "daemon/encode.h"
#include "daemon/installed.h"
#include "daemon/log.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>

static json_t *reply_with(const char *key, json_t *value) {
    return json_pack("{s:{s:o}}", "parameters", key, value);
}

static json_t *with_remarks(const call *request, json_t *reply) {
    json_t *parameters = json_object_get(reply, "parameters");
    if (hotpatch_notices(request->handle))
        json_object_set_new(parameters, "notices", encode_texts(hotpatch_notices(request->handle)));
    if (hotpatch_missing_debug_info(request->handle))
        json_object_set_new(parameters, "missingDebugInfo",
                            encode_texts(hotpatch_missing_debug_info(request->handle)));
    return reply;
}

static json_t *failure(const call *request, hotpatch_error *error) {
    hotpatch_code code = hotpatch_error_code(error);
    const hotpatch_report *attempt = hotpatch_last_report(request->handle);
    const char *command = hotpatch_command(request->handle);
    json_t *reply = proto_error((int)code, hotpatch_error_message(error));
    log_outcome(
        LOG_WARNING,
        &(log_request){request->caller, request->method, request->pid, command,
                       attempt->name ? attempt->name : call_string(request->parameters, "name"),
                       attempt->hash, log_result_name((int)code), hotpatch_error_message(error),
                       attempt->pause_ns / 1000});
    hotpatch_error_free(error);
    if (code == HOTPATCH_DENIED)
        return reply;
    if (*command)
        json_object_set_new(json_object_get(reply, "parameters"), "command", proto_string(command));
    return with_remarks(request, reply);
}

json_t *call_changed(const call *request, hotpatch_error *error) {
    if (error)
        return failure(request, error);
    const hotpatch_report *report = hotpatch_last_report(request->handle);
    const char *command = hotpatch_command(request->handle);
    if (!request->options.dry_run)
        log_outcome(LOG_NOTICE, &(log_request){request->caller, request->method, request->pid,
                                               command, report->name, report->hash,
                                               report->changed ? "done" : "unchanged", NULL,
                                               report->pause_ns / 1000});
    return with_remarks(request,
                        reply_with("change", encode_change(request->pid, command,
                                                           request->options.dry_run, report)));
}

static json_t *with_patch(call *request, bool applying) {
    size_t size = 0;
    void *patch = proto_decode_bytes(call_string(request->parameters, "patch"), &size);
    const char *name = call_string(request->parameters, "name");
    const hotpatch_patch *contents = NULL;
    if (!patch)
        return call_service_error("InvalidParameter", "parameter", "patch");
    hotpatch_error *error = applying
                                ? hotpatch_apply(request->handle, request->pid, name, patch, size)
                                : hotpatch_inspect(request->handle, name, patch, size, &contents);
    free(patch);
    return error || applying ? call_changed(request, error)
                             : reply_with("patch", encode_patch(contents));
}

static json_t *apply(call *request) {
    return with_patch(request, true);
}

static json_t *inspect(call *request) {
    return with_patch(request, false);
}

static json_t *edit(call *request) {
    const json_t *given = json_object_get(request->parameters, "edits");
    size_t count = json_array_size(given);
    hotpatch_edit *edits = calloc(count + 1, sizeof *edits);
    if (!edits)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *one = json_array_get(given, i);
        edits[i] = (hotpatch_edit){call_string(one, "site"), call_string(one, "value"),
                                   call_string(one, "expect")};
    }
    hotpatch_error *error =
        (strcmp(request->method, "Set") == 0 ? hotpatch_set : hotpatch_redirect)(
            request->handle, request->pid, call_string(request->parameters, "name"), edits, count);
    free(edits);
    return call_changed(request, error);
}

static json_t *revert(call *request) {
    const char *name = call_string(request->parameters, "name");
    if (call_flag(request->parameters, "allPatches") == (name != NULL))
        return call_service_error("InvalidParameter", "parameter", "name");
    return call_changed(request, hotpatch_revert(request->handle, request->pid, name));
}

/* It only looks: no process is stopped that the caller did not name. */
static json_t *list_all(call *request) {
    hotpatch_options options = request->options;
    hotpatch *handle = NULL;
    options.dry_run = true;
    hotpatch_error *error = hotpatch_new(&options, &handle);
    if (error)
        return failure(request, error);
    json_t *processes = json_array();
    json_t *notices = json_array();
    DIR *all = opendir("/proc");
    for (const struct dirent *entry = NULL; all && (entry = readdir(all));) {
        const hotpatch_patch *patches = NULL;
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        error = pid > 0 ? hotpatch_list(handle, pid, &patches) : NULL;
        if (!error && patches)
            json_array_append_new(processes,
                                  encode_process(pid, hotpatch_command(handle), patches));
        else if (error && (hotpatch_error_code(error) == HOTPATCH_BUSY ||
                           hotpatch_error_code(error) == HOTPATCH_DRIFT))
            json_array_append_new(
                notices, json_sprintf("%d is left out: %s", pid, hotpatch_error_message(error)));
        hotpatch_error_free(error);
    }
    if (all)
        closedir(all);
    hotpatch_free(handle);
    return json_pack("{s:{s:o,s:o}}", "parameters", "processes", processes, "notices", notices);
}

static json_t *list(call *request) {
    const hotpatch_patch *patches = NULL;
    if (!request->pid)
        return list_all(request);
    hotpatch_error *error = hotpatch_list(request->handle, request->pid, &patches);
    if (error)
        return failure(request, error);
    const char *command = hotpatch_command(request->handle);
    json_t *processes = json_pack("[o]", encode_process(request->pid, command, patches));
    for (; patches && strcmp(request->method, "Verify") == 0; patches = patches->next) {
        if (strcmp(patches->state, "applied") == 0)
            continue;
        json_t *reply = proto_error(EXIT_DRIFT, "its bytes are not what the records say");
        json_object_update_new(
            json_object_get(reply, "parameters"),
            json_pack("{s:o,s:o}", "command", proto_string(command), "processes", processes));
        return with_remarks(request, reply);
    }
    return with_remarks(request, reply_with("processes", processes));
}

static json_t *symbols(call *request) {
    const hotpatch_symbol *found = NULL;
    hotpatch_error *error = hotpatch_symbols(request->handle, request->pid,
                                             call_string(request->parameters, "pattern"), &found);
    return error ? failure(request, error)
                 : with_remarks(request, reply_with("symbols", encode_symbols(found)));
}

static json_t *sites(call *request) {
    const char *function = call_string(request->parameters, "function");
    const char *to = call_string(request->parameters, "to");
    const hotpatch_site *found = NULL;
    if (!function == !to)
        return call_service_error("InvalidParameter", "parameter", "function");
    hotpatch_error *error = to ? hotpatch_sites_to(request->handle, request->pid, to, &found)
                               : hotpatch_sites_in(request->handle, request->pid, function, &found);
    return error ? failure(request, error)
                 : with_remarks(request, reply_with("sites", encode_sites(found)));
}

/* The worker that it was meant for has seen it by now. */
static json_t *cancel(call *request) {
    (void)request;
    return json_pack("{s:{}}", "parameters");
}

static json_t *get_info(call *request) {
    (void)request;
    return json_pack("{s:{s:s,s:s,s:s,s:s,s:[s,s]}}", "parameters", "vendor", "hotpatch", "product",
                     "hotpatchd", "version", HOTPATCH_VERSION, "url", "", "interfaces",
                     "org.varlink.service", PROTO_INTERFACE);
}

static json_t *get_description(call *request) {
    const char *name = call_string(request->parameters, "interface");
    if (strcmp(name, PROTO_INTERFACE) == 0)
        return reply_with("description", json_string(proto_hotpatch_interface));
    if (strcmp(name, "org.varlink.service") == 0)
        return reply_with("description", json_string(proto_service_interface));
    return call_service_error("InterfaceNotFound", "interface", name);
}

#define TARGETS "pid:?pid unit:?string exe:?string all:?bool "

const call_method *call_find_method(const char *name) {
    static const call_method methods[] = {
        {"org.varlink.service.GetInfo", "", get_info, CALL_PUBLIC},
        {"org.varlink.service.GetInterfaceDescription", "interface:string", get_description,
         CALL_PUBLIC},
        {PROTO_CANCEL, "", cancel, CALL_PUBLIC},
        {PROTO_INTERFACE ".Apply", TARGETS "patch:string name:?string options:?options", apply,
         CALL_MEMBERS},
        {PROTO_INTERFACE ".Redirect", TARGETS "edits:edits name:?string options:?options", edit,
         CALL_MEMBERS},
        {PROTO_INTERFACE ".Set", TARGETS "edits:edits name:?string options:?options", edit,
         CALL_MEMBERS},
        {PROTO_INTERFACE ".Revert", TARGETS "name:?string allPatches:?bool options:?options",
         revert, CALL_MEMBERS},
        {PROTO_INTERFACE ".List", TARGETS "options:?options", list, CALL_MEMBERS},
        {PROTO_INTERFACE ".Verify", TARGETS "options:?options", list, CALL_MEMBERS},
        {PROTO_INTERFACE ".Symbols", TARGETS "pattern:?string", symbols, CALL_MEMBERS},
        {PROTO_INTERFACE ".Sites", TARGETS "function:?string to:?string", sites, CALL_MEMBERS},
        {PROTO_INTERFACE ".Inspect", "patch:string name:?string", inspect, CALL_MEMBERS},
        {PROTO_INTERFACE ".Install", "patch:string name:?string options:?options", installed_add,
         CALL_WRITES_STORE},
        {PROTO_INTERFACE ".Uninstall", "name:string options:?options", installed_remove,
         CALL_WRITES_STORE},
        {PROTO_INTERFACE ".Status", "", installed_status, CALL_READS_STORE},
    };
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++)
        if (strcmp(methods[i].name, name) == 0)
            return &methods[i];
    return NULL;
}
