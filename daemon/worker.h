/* A forked process that answers one call and exits. Its exit releases whatever it traced. */
#pragma once

#include "daemon/access.h"
#include "proto/varlink.h"

typedef struct {
    const char *store;
    bool is_private;
} worker_settings;

/* The bits of a worker's exit code. */
enum {
    WORKER_HUNG_UP = 1, /* the connection is of no more use */
    WORKER_USED_STORE = 2
};

/* Answers the first message in the inbox. */
_Noreturn void worker_run(int fd, const access_caller *caller, proto_inbox *inbox,
                          const worker_settings *settings);
/* The threads that we release must not keep us from releasing the rest. Planning, which can take
 * long, is over by the time that a change reports progress, so that is when to call this. */
void worker_take_priority(void);
