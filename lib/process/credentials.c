#include "process/credentials.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The number at this index in a line of tab-separated numbers, or the last one. */
static unsigned long number_in(const char *line, size_t index) {
    char *end = NULL;
    unsigned long number = strtoul(line, &end, 10);
    for (; index > 0 && *end == '\t'; index--)
        number = strtoul(end, &end, 10);
    return number;
}

hp_error *hp_credentials_of(const hp_process *process, hp_credentials *credentials) {
    char *status = NULL;
    HP_TRY(hp_read_text(process->arena, process->directory, "status", &status, NULL));
    pid_t own_pid = (pid_t)number_in(hp_status_field(status, "NStgid"), SIZE_MAX);
    *credentials = (hp_credentials){(uid_t)number_in(hp_status_field(status, "Uid"), 1),
                                    (gid_t)number_in(hp_status_field(status, "Gid"), 1),
                                    own_pid ? own_pid : process->pid};
    return NULL;
}

/* These are raw system calls, because the C library's wrappers would change the IDs of every thread
 * of the host program. */
hp_error *hp_as_target(const hp_credentials *credentials, hp_error *(*action)(void *),
                       void *context) {
    const long unchanged = -1;
    uid_t user = geteuid();
    gid_t group = getegid();
    int death_signal = 0;
    int dumpable = prctl(PR_GET_DUMPABLE);
    prctl(PR_GET_PDEATHSIG, &death_signal);
    hp_error *error = syscall(SYS_setresgid, unchanged, credentials->group, unchanged) != 0 ||
                              syscall(SYS_setresuid, unchanged, credentials->user, unchanged) != 0
                          ? hp_fail_errno("cannot act as the process's user")
                          : action(context);
    if (syscall(SYS_setresuid, unchanged, user, unchanged) != 0 ||
        syscall(SYS_setresgid, unchanged, group, unchanged) != 0)
        error = hp_first_error(error, hp_fail_errno("cannot return to our own user"));
    /* The kernel resets both settings when the IDs change. */
    prctl(PR_SET_PDEATHSIG, death_signal);
    prctl(PR_SET_DUMPABLE, dumpable);
    return error;
}
