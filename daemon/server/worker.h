/* The process that is forked to answer one call. Its exit releases whatever it traced. */
#pragma once

#include "daemon/call.h"
#include "proto/varlink.h"

typedef struct {
    const char *store;
    bool is_private;
} worker_settings;

/* The bits of a worker's exit code. */
enum {
    WORKER_HUNG_UP = 1, /* the reply could not be sent, so the connection must be closed */
    WORKER_USED_STORE = 2
};

/* Answers the first message in the inbox, and returns the exit code. It needs watchdog_fork. */
int worker_run(int fd, const call_peer *caller, proto_inbox *inbox,
               const worker_settings *settings);
