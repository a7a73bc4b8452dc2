#include "daemon/outcome.h"

#include "daemon/encode.h"
#include "daemon/log.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <syslog.h>

json_t *outcome_add_remarks(const call *request, json_t *reply) {
    json_t *parameters = json_object_get(reply, "parameters");
    if (hotpatch_notices(request->handle))
        json_object_set_new(parameters, "notices", encode_texts(hotpatch_notices(request->handle)));
    if (hotpatch_repeated_notices(request->handle))
        json_object_set_new(parameters, "repeatedNotices",
                            encode_texts(hotpatch_repeated_notices(request->handle)));
    if (hotpatch_missing_debug_info(request->handle))
        json_object_set_new(parameters, "missingDebugInfo",
                            encode_texts(hotpatch_missing_debug_info(request->handle)));
    return reply;
}

json_t *outcome_with(const call *request, const char *key, json_t *value) {
    return outcome_add_remarks(request, json_pack("{s:{s:o}}", "parameters", key, value));
}

static void log_report(const call *request, int priority, const char *result, const char *detail) {
    const hotpatch_report *report = hotpatch_last_report(request->handle);
    const char *name = report->name ? report->name : call_string(request->parameters, "name");
    log_outcome(priority, &(log_request){.caller = request->caller,
                                         .method = request->method,
                                         .target = request->pid,
                                         .command = hotpatch_command(request->handle),
                                         .patch = name,
                                         .hash = report->hash,
                                         .result = result,
                                         .detail = detail,
                                         .pause_us = report->pause_ns / 1000});
}

json_t *outcome_of_failure(const call *request, hotpatch_error *error) {
    hotpatch_code code = hotpatch_error_code(error);
    const char *command = hotpatch_command(request->handle);
    log_report(request, LOG_WARNING, log_result_name((int)code), hotpatch_error_message(error));
    json_t *reply = call_library_error(error);
    /* A caller who may not touch the process learns nothing more about it. */
    if (code == HOTPATCH_DENIED)
        return reply;
    if (*command)
        json_object_set_new(json_object_get(reply, "parameters"), "command", proto_string(command));
    return outcome_add_remarks(request, reply);
}

json_t *outcome_of_change(const call *request, hotpatch_error *error) {
    if (error)
        return outcome_of_failure(request, error);
    const hotpatch_report *report = hotpatch_last_report(request->handle);
    if (!request->options.dry_run)
        log_report(request, LOG_NOTICE, report->changed ? "done" : "unchanged", NULL);
    return outcome_with(request, "change",
                        encode_change(request->pid, hotpatch_command(request->handle),
                                      request->options.dry_run, report));
}
