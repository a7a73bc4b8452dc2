#include "daemon/log.h"

#include "proto/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <systemd/sd-journal.h>

static bool to_journal;

void log_open(log_destination destination) {
    to_journal = destination == LOG_TO_JOURNAL || getenv("JOURNAL_STREAM");
}

void log_message(int priority, const char *format, ...) {
    char text[LOG_LONGEST_LINE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    char *escaped = proto_escape(text, NULL);
    if (escaped && to_journal)
        sd_journal_print(priority, "%s", escaped);
    else if (escaped)
        fprintf(stderr, "hotpatchd: %s\n", escaped);
    free(escaped);
}

const char *log_result_name(int exit_code) {
    static const char *const names[] = {[HOTPATCH_FAILED] = "failed",
                                        [HOTPATCH_REFUSED] = "refused",
                                        [HOTPATCH_BUSY] = "busy",
                                        [HOTPATCH_DENIED] = "denied",
                                        [HOTPATCH_DRIFT] = "drifted"};
    return names[exit_code];
}

static char *field(const char *text) {
    return proto_escape(text ? text : "", NULL);
}

void log_outcome(int priority, const log_request *request) {
    const call_peer *caller = request->caller;
    char *command = field(request->command);
    char *patch = field(request->patch);
    char *detail = field(request->detail);
    const char *hash = request->hash ? request->hash : "";
    char *line = NULL;
    if (command && patch && detail &&
        asprintf(&line,
                 "%s %s: patch=\"%s\" hash=%s target=%d (%s) caller=%d uid=%u pause=%" PRIu64
                 "us%s%s",
                 request->method, request->result, patch, hash, request->target, command,
                 caller->pid, caller->user, request->pause_us, *detail ? ": " : "", detail) >= 0) {
        if (to_journal)
            sd_journal_send(
                "MESSAGE=%s", line, "PRIORITY=%d", priority, "HOTPATCH_METHOD=%s", request->method,
                "HOTPATCH_RESULT=%s", request->result, "HOTPATCH_CALLER_PID=%d", caller->pid,
                "HOTPATCH_CALLER_UID=%u", caller->user, "HOTPATCH_TARGET_PID=%d", request->target,
                "HOTPATCH_TARGET_COMMAND=%s", command, "HOTPATCH_PATCH=%s", patch,
                "HOTPATCH_HASH=%s", hash, "HOTPATCH_PAUSE_USEC=%" PRIu64, request->pause_us, NULL);
        else
            fprintf(stderr, "hotpatchd: %s\n", line);
        free(line);
    }
    free(command);
    free(patch);
    free(detail);
}
