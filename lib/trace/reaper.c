#include "trace/reaper.h"

#include "trace/own_thread.h"
#include "trace/thread.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

enum {
    INTERVAL_MS = 10
};

typedef struct {
    hp_process *process;
    pthread_t thread;
    int dismissal; /* an eventfd */
} reaper;

static void collect_dead_threads(hp_process *process) {
    HP_SCRATCH(scratch);
    hp_thread_ids ids = {0};
    hp_ignore(hp_list_threads(process, &scratch, &ids));
    HP_EACH (id, &ids) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)*id, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0 ||
            !info.si_pid || info.si_code == CLD_TRAPPED)
            continue;
        /* It is counted first, so that whoever misses the thread also sees why. */
        process->collected++;
        hp_thread_peek(process, *id, &info);
    }
}

static void *collect_while_tracer_waits(void *context) {
    reaper *self = context;
    for (uint64_t earlier = 0;;) {
        if (poll(&(struct pollfd){.fd = self->dismissal, .events = POLLIN}, 1, INTERVAL_MS) > 0)
            return NULL;
        /* Act only if the tracing thread has been in the same wait for a whole interval. */
        uint64_t steps = self->process->wait_steps;
        if (steps % 2 == 1 && steps == earlier)
            collect_dead_threads(self->process);
        earlier = steps;
    }
}

static void dismiss(void *context) {
    reaper *self = context;
    eventfd_write(self->dismissal, 1);
    pthread_join(self->thread, NULL);
}

hp_error *hp_reaper_start(hp_arena *arena, hp_process *process) {
    reaper *self = NULL;
    HP_NEW(arena, self, 1);
    self->process = process;
    self->dismissal = eventfd(0, EFD_CLOEXEC);
    if (self->dismissal < 0)
        return hp_fail_errno("cannot start a thread");
    HP_TRY(hp_defer_close(arena, self->dismissal));
    HP_TRY(hp_start_own_thread(collect_while_tracer_waits, self, &self->thread));
    return hp_defer(arena, dismiss, self);
}
