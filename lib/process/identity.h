/* Acting in a target's own file system, as its own user. */
#pragma once

#include "process/process.h"

typedef struct {
    uid_t user; /* effective, as we see them */
    gid_t group;
    pid_t own_pid; /* in its own PID namespace */
} hp_identity;

hp_error *hp_identity_of(const hp_process *process, hp_identity *identity);

/* Runs the action with the target's IDs on this thread alone. */
hp_error *hp_as_target(const hp_identity *identity, hp_error *(*action)(void *), void *context);
