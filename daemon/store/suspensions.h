/* Notes that an installed patch is suspended, because its processes kept crashing.
 *
 * A suspension holds for one program of one user. Otherwise any user could take a fix away from the
 * whole host, by crashing three processes of their own. */
#pragma once

#include "daemon/store/store.h"

#define SUSPENDED "the patch is suspended for this program; install it with --resume to try again"

typedef struct {
    /* A server's workers count for the user of their eldest ancestor that runs the same program. */
    uid_t user;
    bool is_fork; /* it has such an ancestor */
    char program[PATH_MAX];
} suspension_scope;

typedef struct {
    const char *hash, *program;
    uid_t user;
} suspension_key;

/* False if the process is gone. */
bool suspensions_scope_of(pid_t pid, suspension_scope *scope);

/* These two parse nothing, so the daemon's main process may call them. */
bool suspensions_have(const store *patches, suspension_key key);
bool suspensions_write(const store *patches, suspension_key key, int deaths, int signal);

/* The interface's Suspension that holds for this process, or NULL. */
json_t *suspensions_find(const store *patches, const json_t *entry, pid_t pid);
bool suspensions_cover(const store *patches, const json_t *entry, pid_t pid);
/* An array of all that the patch has. */
json_t *suspensions_list(const store *patches, const json_t *entry);
json_t *suspensions_lift(const store *patches, const json_t *entry);
