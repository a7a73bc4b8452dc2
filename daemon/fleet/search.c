#include "daemon/fleet/search.h"

#include "base/clock.h"
#include "daemon/fleet/subprocess.h"
#include "daemon/verbose.h"
#include "process/host.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    const search_job *job;
    const json_t *pids;
    atomic_size_t *position; /* in `pids`; shared with the child, which advances it */
    json_t *findings;
    pid_t service; /* the one hotpatchd to look at, or 0 */
    bool has_stalled;
} search;

static json_t *all_pids(void) {
    HP_SCRATCH(scratch);
    hp_process_ids ids = {0};
    if (!hp_succeeded(hp_list_processes(&scratch, &ids)))
        return NULL;
    json_t *pids = json_array();
    HP_EACH (id, &ids)
        json_array_append_new(pids, json_integer(*id));
    return pids;
}

static bool has_more(const search *self) {
    return *self->position < json_array_size(self->pids);
}

static pid_t current_pid(const search *self) {
    return (pid_t)json_integer_value(json_array_get(self->pids, *self->position));
}

static int look_at_rest(void *context, int fd) {
    const search *self = context;
    for (; has_more(self); ++*self->position) {
        pid_t pid = current_pid(self);
        /* To stop another worker would prolong the pause of the target that it holds. */
        if (pid != self->service && hp_runs_our_executable(pid)) {
            verbose_log("passed over %d: it is a hotpatchd", pid);
            continue;
        }
        json_t *finding = self->job->look(self->job->context, pid);
        bool is_lost = finding && (json_object_set_new(finding, "pid", json_integer(pid)) != 0 ||
                                   !proto_send(fd, finding, NULL, 0, PROTO_NO_TIMEOUT));
        json_decref(finding);
        if (is_lost)
            return EXIT_FAILED;
    }
    return EXIT_DONE;
}

static bool is_cancelled(const search *self) {
    return self->job->request && call_is_cancelled(self->job->request);
}

/* Gathers the child's findings until it exits, or stalls and is killed. */
static void collect(search *self, subprocess *child) {
    size_t position = *self->position;
    for (uint64_t advanced_at = hp_now();;) {
        struct pollfd input = {.fd = child->fd, .events = POLLIN};
        if (poll(&input, 1, WATCHDOG_INTERVAL_MS) > 0) {
            if (subprocess_receive(child, self->findings))
                continue;
            subprocess_reap(child);
            return;
        }
        if (position != *self->position) {
            position = *self->position;
            advanced_at = hp_now();
            child->watchdog.idle_since = 0;
        }
        if (hp_now() - advanced_at > (uint64_t)self->job->timeout_ms * HP_MS) {
            kill(child->watchdog.pid, SIGKILL);
            return;
        }
        /* A mount that hangs tends to hold up many processes. Only the first gets the full wait. */
        if (!watchdog_check(&child->watchdog, self->has_stalled || is_cancelled(self)))
            return;
    }
}

static bool look_at_all(search *self) {
    while (has_more(self)) {
        subprocess child;
        if (!subprocess_start(&child, look_at_rest, self))
            return false;
        collect(self, &child);
        subprocess_clear(&child);
        if (!has_more(self))
            break;
        json_array_append_new(self->findings,
                              json_pack("{s:i,s:b}", "pid", current_pid(self), "stalled", true));
        self->has_stalled = true;
        ++*self->position;
        if (is_cancelled(self))
            break;
    }
    return true;
}

static json_t *run(const search_job *job, const json_t *pids, pid_t service) {
    json_t *everyone = pids ? NULL : all_pids();
    search self = {.job = job,
                   .pids = pids ? pids : everyone,
                   .position = mmap(NULL, sizeof *self.position, PROT_READ | PROT_WRITE,
                                    MAP_SHARED | MAP_ANONYMOUS, -1, 0),
                   .findings = json_array(),
                   .service = service};
    if (self.position == MAP_FAILED || !self.pids || !look_at_all(&self)) {
        json_decref(self.findings);
        self.findings = NULL;
    }
    if (self.position != MAP_FAILED)
        munmap(self.position, sizeof *self.position);
    json_decref(everyone);
    return self.findings;
}

json_t *search_run(const search_job *job, const json_t *pids) {
    return run(job, pids, 0);
}

json_t *search_with_service(const search_job *job, const json_t *pids) {
    return run(job, pids, job->request->is_private ? 0 : getppid());
}
