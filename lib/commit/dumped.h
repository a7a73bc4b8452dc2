/* The patches that a process had when it dumped core. */
#pragma once

#include "commit/session.h"

/* The session has no process. It gets the command's name, and symbol files are left if its options
 * have a directory for them. */
hp_error *hp_list_dumped_patches(hp_session *session, int fd, pid_t *pid,
                                 const hotpatch_patch **patches);
