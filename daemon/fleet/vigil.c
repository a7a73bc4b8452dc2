#include "daemon/fleet/vigil.h"

#include "base/clock.h"
#include "daemon/fleet/endings.h"
#include "daemon/fleet/witness.h"
#include "daemon/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

enum {
    FATAL_ROW = 3,
    BUCKETS = 256,
    MAX_WATCHES = 16384
};

/* Crashes that are further apart than this are no row. */
#define ROW_MEMORY (3600 * HP_SECOND)
/* How long a process must have run with the patch for its good end to count. A server's parent
 * exits at once, and the helpers that it forks soon after, however bad the patch is. */
#define PROOF HP_SECOND
#define PROOF_OF_FORK (10 * HP_SECOND)
/* After this the worker of an attempt is taken to have died without a report. */
#define LONGEST_ATTEMPT (30 * HP_SECOND)

/* One patch in one program of one user. */
typedef struct vigil_row {
    LIST_ENTRY(vigil_row) siblings;
    size_t watches;
    int deaths;
    uint64_t last_death;
    uid_t user;
    int64_t order;
    char hash[WITNESS_HASH_SIZE], name[WITNESS_NAME_SIZE];
    char program[];
} vigil_row;

typedef struct vigil_watch {
    LIST_ENTRY(vigil_watch) siblings;
    vigil *vigil;
    vigil_row *row;
    sd_event_source *source; /* which owns the pidfd */
    pid_t pid;
    bool is_fork;
    bool is_attempt;    /* a worker is applying the patch */
    int sampled_signal; /* the crash that the kernel's tracepoint has reported, or 0 */
    uint64_t since, seen_at;
} vigil_watch;

struct vigil {
    sd_event *loop;
    const char *store_path;
    vigil_host host;
    int ends[2]; /* ours, and that of the witnesses */
    sd_event_source *reports;
    size_t watch_count, max_watches;
    bool has_logged_limit;
    LIST_HEAD(, vigil_row) rows;
    LIST_HEAD(, vigil_watch) buckets[BUCKETS];
};

static vigil_watch *find_watch(const vigil *self, pid_t pid) {
    vigil_watch *watch = LIST_FIRST(&self->buckets[(unsigned)pid % BUCKETS]);
    while (watch && watch->pid != pid)
        watch = LIST_NEXT(watch, siblings);
    return watch;
}

static bool has_deaths(const vigil_row *row) {
    return row->deaths && hp_now() - row->last_death < ROW_MEMORY;
}

static void drop_if_idle(vigil_row *row) {
    if (row->watches || has_deaths(row))
        return;
    LIST_REMOVE(row, siblings);
    free(row);
}

static vigil_row *row_for(vigil *self, const witness_report *report) {
    for (vigil_row *row = LIST_FIRST(&self->rows), *next = NULL; row; row = next) {
        next = LIST_NEXT(row, siblings);
        if (row->user == report->scope.user && strcmp(row->hash, report->hash) == 0 &&
            strcmp(row->program, report->scope.program) == 0) {
            row->order = report->order;
            return row;
        }
        drop_if_idle(row);
    }
    size_t size = strlen(report->scope.program) + 1;
    vigil_row *row = calloc(1, sizeof *row + size);
    if (!row)
        return NULL;
    row->user = report->scope.user;
    row->order = report->order;
    memcpy(row->hash, report->hash, sizeof row->hash);
    memcpy(row->name, report->name, sizeof row->name);
    memcpy(row->program, report->scope.program, size);
    LIST_INSERT_HEAD(&self->rows, row, siblings);
    return row;
}

/* The row stays, until row_for comes across it. */
static void drop_watch(vigil_watch *watch) {
    LIST_REMOVE(watch, siblings);
    sd_event_source_disable_unref(watch->source);
    watch->vigil->watch_count--;
    watch->row->watches--;
    free(watch);
}

/* Returns whether that has suspended the patch. */
static bool count_crash(const vigil *self, const vigil_watch *watch, int signal) {
    vigil_row *row = watch->row;
    suspension_key key = {row->hash, row->program, row->user};
    store patches = {self->store_path, open(self->store_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    bool is_suspended = false;
    if (!suspensions_have(&patches, key)) {
        row->deaths = has_deaths(row) ? row->deaths + 1 : 1;
        row->last_death = hp_now();
        log_message(LOG_WARNING, "%d (%s) died of SIG%s with %s: crash %d in a row", watch->pid,
                    row->program, sigabbrev_np(signal), row->name, row->deaths);
    }
    if (row->deaths >= FATAL_ROW) {
        is_suspended = suspensions_write(&patches, key, row->deaths, signal);
        if (is_suspended)
            log_message(LOG_ERR,
                        "%s is suspended for %s of user %u, which stays exposed: it crashed %d "
                        "times in a row; install it with --resume to try again",
                        row->name, row->program, row->user, row->deaths);
        else
            log_message(LOG_ERR, "cannot suspend %s: cannot write to the store %s: %s", row->name,
                        self->store_path, strerror(errno));
        row->deaths = is_suspended ? 0 : row->deaths;
    }
    if (patches.directory >= 0)
        close(patches.directory);
    return is_suspended;
}

/* A process that was there before the last crash has not been through what caused it. */
static bool ends_row(const vigil_watch *watch, int status) {
    return (status == ENDING_UNKNOWN || WIFEXITED(status)) &&
           watch->since > watch->row->last_death &&
           hp_now() - watch->since >= (watch->is_fork ? PROOF_OF_FORK : PROOF);
}

static void take_reports(vigil *self);

/* The process may have been reverted, or have become another program, just before its end. */
static int on_ending(sd_event_source *source, int fd, uint32_t flags, void *context) {
    (void)source, (void)flags;
    vigil_watch *watch = context;
    vigil *self = watch->vigil;
    pid_t pid = watch->pid;
    int status = endings_read(fd, pid);
    take_reports(self);
    self->host.catch_up(self->host.context);
    if (!(watch = find_watch(self, pid)))
        return 0;
    int signal = watch->sampled_signal;
    if (status != ENDING_UNKNOWN)
        signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    bool is_suspended = false;
    if (endings_is_crash(signal))
        is_suspended = count_crash(self, watch, signal);
    else if (ends_row(watch, status))
        watch->row->deaths = 0;
    drop_watch(watch);
    if (is_suspended)
        self->host.after_suspension(self->host.context);
    return 0;
}

/* Takes the pidfd. */
static void add_watch(vigil *self, vigil_watch wanted, int pidfd) {
    bool has_room = self->watch_count < self->max_watches;
    vigil_watch *watch = has_room ? malloc(sizeof *watch) : NULL;
    if (!has_room && !self->has_logged_limit)
        log_message(LOG_WARNING,
                    "more than %zu processes are patched; further ones can crash "
                    "without suspending their patch",
                    self->max_watches);
    self->has_logged_limit = self->has_logged_limit || !has_room;
    if (watch)
        *watch = wanted;
    if (!watch ||
        sd_event_add_io(self->loop, &watch->source, pidfd, EPOLLIN, on_ending, watch) < 0) {
        free(watch);
        close(pidfd);
        return;
    }
    sd_event_source_set_io_fd_own(watch->source, true);
    /* Ahead of a sweep for the process that takes its place. */
    sd_event_source_set_priority(watch->source, SD_EVENT_PRIORITY_IMPORTANT);
    watch->vigil = self;
    watch->since = hp_now();
    watch->row->watches++;
    self->watch_count++;
    LIST_INSERT_HEAD(&self->buckets[(unsigned)watch->pid % BUCKETS], watch, siblings);
}

static bool is_known(void *context, const witness_report *report) {
    const vigil_watch *watch = find_watch(context, report->pid);
    if (!watch)
        return !*report->hash;
    return strcmp(watch->row->hash, report->hash) == 0 &&
           strcmp(watch->row->program, report->scope.program) == 0;
}

/* During an attempt a sweep sees no patch yet, although its load hook may be about to crash. */
static bool overrules(const witness_report *report, const vigil_watch *watch) {
    if (report->seen_at <= watch->seen_at)
        return false;
    if (report->occasion == WITNESS_ATTEMPT)
        return report->order >= watch->row->order;
    return report->occasion == WITNESS_CHANGE || !watch->is_attempt ||
           report->seen_at - watch->seen_at > LONGEST_ATTEMPT;
}

/* Takes the pidfd, which is -1 if the report has none. */
static void take_report(vigil *self, const witness_report *report, int pidfd) {
    vigil_watch *watch = find_watch(self, report->pid);
    bool is_attempt = report->occasion == WITNESS_ATTEMPT;
    bool is_news = !watch || overrules(report, watch);
    if (watch && is_news && is_known(self, report)) {
        watch->seen_at = report->seen_at;
        watch->is_attempt = is_attempt;
        is_news = false;
    }
    if (watch && is_news)
        drop_watch(watch);
    vigil_row *row = is_news && pidfd >= 0 ? row_for(self, report) : NULL;
    if (row)
        add_watch(self,
                  (vigil_watch){.row = row,
                                .pid = report->pid,
                                .is_fork = report->scope.is_fork,
                                .is_attempt = is_attempt,
                                .seen_at = report->seen_at},
                  pidfd);
    else if (pidfd >= 0)
        close(pidfd);
}

static void take_reports(vigil *self) {
    for (;;) {
        union {
            struct cmsghdr header;
            char bytes[CMSG_SPACE(sizeof(int))];
        } control;
        witness_report report = {0};
        struct iovec text = {&report, sizeof report};
        struct msghdr message = {.msg_iov = &text,
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = sizeof control};
        int pidfd = -1;
        if (recvmsg(self->ends[0], &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0)
            return;
        if (message.msg_controllen >= CMSG_LEN(sizeof pidfd))
            memcpy(&pidfd, CMSG_DATA(&control.header), sizeof pidfd);
        take_report(self, &report, pidfd);
    }
}

static int on_reports(sd_event_source *source, int fd, uint32_t flags, void *context) {
    (void)source, (void)fd, (void)flags;
    take_reports(context);
    return 0;
}

/* A fork is born patched, and may be dead before a sweep could look at it. */
static void inherit(vigil *self, const process_event *event) {
    const vigil_watch *parent = find_watch(self, event->parent);
    if (!parent || find_watch(self, event->pid))
        return;
    int pidfd = (int)syscall(SYS_pidfd_open, event->pid, 0);
    if (pidfd >= 0)
        add_watch(self, (vigil_watch){.row = parent->row, .pid = event->pid, .is_fork = true},
                  pidfd);
}

/* A process can be patched before we hear of the exec that started its program. */
void vigil_hear(vigil *self, const process_event *event) {
    vigil_watch *watch = self ? find_watch(self, event->pid) : NULL;
    if (self && event->kind == EVENT_FORK)
        inherit(self, event);
    else if (watch && event->kind == EVENT_EXEC && event->time > watch->seen_at)
        drop_watch(watch);
    else if (watch && event->kind == EVENT_CRASH)
        watch->sampled_signal = event->signal;
}

void vigil_clear(vigil *self) {
    if (!self)
        return;
    for (size_t i = 0; i < BUCKETS; i++)
        for (vigil_watch *watch = LIST_FIRST(&self->buckets[i]), *next = NULL; watch;
             watch = next) {
            next = LIST_NEXT(watch, siblings);
            drop_watch(watch);
        }
    for (vigil_row *row = LIST_FIRST(&self->rows), *next = NULL; row; row = next) {
        next = LIST_NEXT(row, siblings);
        free(row);
    }
    LIST_INIT(&self->rows);
}

vigil *vigil_new(sd_event *loop, const char *store_path, vigil_host host) {
    struct rlimit files = {0};
    vigil *self = calloc(1, sizeof *self);
    if (!self || socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, self->ends) != 0) {
        free(self);
        return NULL;
    }
    self->loop = loop;
    self->store_path = store_path;
    self->host = host;
    /* The other descriptors are for callers. */
    getrlimit(RLIMIT_NOFILE, &files);
    self->max_watches = files.rlim_cur / 2 < MAX_WATCHES ? files.rlim_cur / 2 : MAX_WATCHES;
    /* A worker must not hang on a daemon that has been stopped. */
    setsockopt(self->ends[1], SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 1},
               sizeof(struct timeval));
    if (sd_event_add_io(loop, &self->reports, self->ends[0], EPOLLIN, on_reports, self) < 0) {
        vigil_free(self);
        return NULL;
    }
    witness_report_to(self->ends[1], is_known, self);
    return self;
}

void vigil_free(vigil *self) {
    if (!self)
        return;
    witness_report_to(-1, NULL, NULL);
    vigil_clear(self);
    sd_event_source_disable_unref(self->reports);
    close(self->ends[0]);
    close(self->ends[1]);
    free(self);
}
