#include "tests/integration/isolated.h"

#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

void isolate_test(void) {
    static bool is_isolated;
    if (is_isolated)
        return;
    is_isolated = true;
    ck_assert_int_eq(unshare(CLONE_NEWPID), 0);
    pid_t first = fork();
    ck_assert_int_ge(first, 0);
    if (first > 0) {
        int status = 0;
        waitpid(first, &status, 0);
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    ck_assert_int_eq(unshare(CLONE_NEWNS), 0);
    ck_assert_int_eq(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    ck_assert_int_eq(mount("proc", "/proc", "proc", 0, NULL), 0);
}

child start_isolated_daemon(void) {
    if (geteuid() == 0)
        isolate_test();
    return start_daemon();
}
