/* The daemon's log: the journal under systemd, and otherwise stderr. */
#pragma once

#include "daemon/call.h"

enum {
    LOG_LONGEST_LINE = 4096
};

typedef enum {
    LOG_TO_STDERR_OR_JOURNAL, /* the journal if stderr leads there anyway */
    LOG_TO_JOURNAL,           /* for a private daemon, whose stderr is the client's */
} log_destination;

void log_open(log_destination destination);
__attribute__((format(printf, 2, 3))) void log_message(int priority, const char *format, ...);

typedef struct {
    const call_peer *caller;
    const char *method;
    pid_t target;
    const char *command, *patch, *hash; /* may be NULL */
    const char *result;
    const char *detail;
    uint64_t pause_us;
} log_request;

/* The word for an exit code: "failed", "refused" and so on. */
const char *log_result_name(int exit_code);
/* One line on how a request ended, with fields that journalctl can filter by. */
void log_outcome(int priority, const log_request *request);
