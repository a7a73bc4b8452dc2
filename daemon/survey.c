#include "daemon/survey.h"

#include "daemon/child.h"
#include "daemon/procfs.h"

#include <dirent.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    const json_t *pids;
    survey_look *look;
    void *context;
    int patience_ms;
    atomic_size_t *position; /* shared with the child */
    json_t *findings;
} survey;

static json_t *all_pids(void) {
    DIR *all = opendir("/proc");
    if (!all)
        return NULL;
    json_t *pids = json_array();
    for (const struct dirent *entry = NULL; (entry = readdir(all));) {
        long pid = strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            json_array_append_new(pids, json_integer(pid));
    }
    closedir(all);
    return pids;
}

/* Workers come and go, and one that was stopped by another could be holding a target's threads. */
static bool is_hotpatchd(pid_t pid) {
    return procfs_is_same_file(pid, "exe", "", "/proc/self/exe");
}

static pid_t pid_at(const survey *self, size_t position) {
    return (pid_t)json_integer_value(json_array_get(self->pids, position));
}

static _Noreturn void look_at_rest(const survey *self, int fd) {
    for (; *self->position < json_array_size(self->pids); ++*self->position) {
        pid_t pid = pid_at(self, *self->position);
        json_t *finding = is_hotpatchd(pid) ? NULL : self->look(self->context, pid);
        if (finding && (json_object_set_new(finding, "pid", json_integer(pid)) != 0 ||
                        !proto_send(fd, finding, NULL, 0, -1)))
            _exit(EXIT_FAILED);
        json_decref(finding);
    }
    _exit(EXIT_DONE);
}

/* False if the child stays with one process. */
static bool collect(survey *self, child *looker) {
    for (;;) {
        size_t before = *self->position;
        int ready =
            poll(&(struct pollfd){.fd = looker->fd, .events = POLLIN}, 1, self->patience_ms);
        if (ready == 0 && *self->position == before)
            return false;
        if (ready > 0 && !child_receive(looker, self->findings))
            return true;
    }
}

static bool look_at_all(survey *self) {
    while (*self->position < json_array_size(self->pids)) {
        child looker;
        if (!child_fork(&looker))
            return false;
        if (looker.pid == 0)
            look_at_rest(self, looker.fd);
        if (collect(self, &looker))
            child_reap(&looker);
        else
            child_abandon(&looker);
        if (*self->position < json_array_size(self->pids))
            json_array_append_new(
                self->findings,
                json_pack("{s:i,s:b}", "pid", pid_at(self, (*self->position)++), "stalled", true));
    }
    return true;
}

json_t *survey_run(const json_t *pids, survey_look *look, void *context, int patience_ms) {
    json_t *everyone = pids ? NULL : all_pids();
    survey self = {pids ? pids : everyone,
                   look,
                   context,
                   patience_ms,
                   mmap(NULL, sizeof *self.position, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0),
                   json_array()};
    if (self.position == MAP_FAILED || !self.pids || !look_at_all(&self)) {
        json_decref(self.findings);
        self.findings = NULL;
    }
    if (self.position != MAP_FAILED)
        munmap(self.position, sizeof *self.position);
    json_decref(everyone);
    return self.findings;
}
