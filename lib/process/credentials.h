/* Acting as a target's own user, as is needed to create files that it will trust. */
#pragma once

#include "process/process.h"

typedef struct {
    uid_t user; /* effective, as seen from our user namespace */
    gid_t group;
    pid_t own_pid; /* as seen from its own PID namespace */
} hp_credentials;

hp_error *hp_credentials_of(const hp_process *process, hp_credentials *credentials);

/* Runs the action with the target's IDs, on the calling thread alone. */
hp_error *hp_as_target(const hp_credentials *credentials, hp_error *(*action)(void *),
                       void *context);
