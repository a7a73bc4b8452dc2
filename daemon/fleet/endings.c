#include "daemon/fleet/endings.h"

#include "process/host.h"
#include "process/process.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TRACEPOINT_ID "/sys/kernel/tracing/events/signal/signal_deliver/id"

/* The kernel's struct pidfd_info in its first size, which older headers lack. */
typedef struct {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t exit_code;
} process_facts;

#define GET_FACTS _IOWR(0xFF, 11, process_facts)
#define FACT_EXIT UINT64_C(8)

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};

static int kept_status(int pidfd) {
    process_facts facts = {.mask = FACT_EXIT};
    return ioctl(pidfd, GET_FACTS, &facts) == 0 && facts.mask & FACT_EXIT ? facts.exit_code
                                                                          : ENDING_UNKNOWN;
}

bool endings_are_kept(void) {
    static bool is_known;
    static bool are_kept;
    if (is_known)
        return are_kept;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    if (child < 0)
        return false;
    int pidfd = (int)syscall(SYS_pidfd_open, child, 0);
    waitpid(child, NULL, 0);
    is_known = true;
    are_kept = pidfd >= 0 && kept_status(pidfd) == 0;
    if (pidfd >= 0)
        close(pidfd);
    return are_kept;
}

/* The ID is still the zombie's if the pidfd takes a signal after the read. Otherwise the parent has
 * collected the status, which is when the pidfd gets it. */
int endings_read(int pidfd, pid_t pid) {
    int status = hp_zombie_status(pid);
    if (status >= 0 && syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0) == 0)
        return status;
    int kept = kept_status(pidfd);
    return kept == ENDING_UNKNOWN ? status : kept;
}

bool endings_is_crash(int signal) {
    for (size_t i = 0; i < HP_COUNT(crash_signals); i++)
        if (crash_signals[i] == signal)
            return true;
    return false;
}

int endings_open_sampler(int processor) {
    HP_SCRATCH(scratch);
    char *id = NULL;
    if (!hp_succeeded(hp_read_text(&scratch, AT_FDCWD, TRACEPOINT_ID, &id, NULL)))
        return -1;
    struct perf_event_attr wanted = {.type = PERF_TYPE_TRACEPOINT,
                                     .size = sizeof wanted,
                                     .config = strtoull(id, NULL, 10),
                                     .sample_period = 1,
                                     .use_clockid = true,
                                     .clockid = CLOCK_MONOTONIC,
                                     .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_RAW};
    const char *signals = "";
    for (size_t i = 0; i < HP_COUNT(crash_signals); i++)
        signals = hp_format(&scratch, "%s%ssig == %d", signals, i ? " || " : "", crash_signals[i]);
    int fd = (int)syscall(SYS_perf_event_open, &wanted, -1, processor, -1, PERF_FLAG_FD_CLOEXEC);
    /* A signal that has a handler is no death: a JVM takes SIGSEGV all the time. */
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_FILTER,
                        hp_format(&scratch, "sa_handler == 0 && (%s)", signals)) == 0)
        return fd;
    close(fd);
    return -1;
}
