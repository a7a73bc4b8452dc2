/* The journal, or stderr where there is none. */
#pragma once

#include "daemon/access.h"

/* A private daemon shares its stderr with the client, and keeps quiet there. */
void log_open(bool is_private);
__attribute__((format(printf, 2, 3))) void log_message(int priority, const char *format, ...);

typedef struct {
    const access_caller *caller;
    const char *method;
    pid_t target;
    const char *command, *patch, *hash; /* may be NULL */
    const char *result;
    const char *detail;
    uint64_t pause_us;
} log_request;

/* "failed", "refused" and so on. */
const char *log_result_name(int exit_code);
void log_outcome(int priority, const log_request *request);
