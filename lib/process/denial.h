/* Naming the security policy behind a failure, for which the kernel gives only an errno. */
#pragma once

#include "base/error.h"

/* Adds advice to the error if SELinux is enforcing, and else returns it as it is. `permission` is
 * SELinux's name for what was denied, such as "ptrace" or "execmem". */
hp_error *hp_blame_selinux(hp_error *error, const char *permission);

/* Whether writes to /proc/PID/mem respect page protections on this kernel. */
bool hp_kernel_forbids_forced_writes(void);
