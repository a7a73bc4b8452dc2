/* Its hook reaches a cancellation point, and notes which thread it ran on. */
#include <hotpatch/patch.h>
#include <sys/syscall.h>
#include <unistd.h>

extern volatile long hook_thread;

static long two(long x) {
    return 2;
}

static int hook(void) {
    int result = (int)write(STDERR_FILENO, "", 0);
    hook_thread = syscall(SYS_gettid);
    return result;
}

HOTPATCH_REPLACE("f", two);
HOTPATCH_ON_LOAD(hook);
