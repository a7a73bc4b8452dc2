#include "daemon/fleet/events.h"

#include "daemon/fleet/endings.h"

#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Room for about 100 program starts on each processor, between two drains. */
enum {
    RING_SIZE = 65536,
    LARGEST_RECORD = PATH_MAX + 128
};

typedef struct {
    struct perf_event_mmap_page *control;
    sd_event_source *source;
    int sampler;   /* of crashes, which writes to this ring too; or -1 */
    uint64_t head; /* where the current drain ends */
} perf_ring;

struct events {
    void (*ready)(void *context);
    void *context;
    size_t count;
    perf_ring rings[];
};

/* The start of a PERF_RECORD_MMAP2. The other records share the fields up to `parent`. */
typedef struct {
    struct perf_event_header header;
    uint32_t pid;
    union {
        uint32_t parent; /* of a fork */
        uint32_t thread;
    };
    union {
        struct {
            uint64_t address, size, offset;
            uint32_t major, minor;
            uint64_t inode;
        };
        struct {
            uint32_t raw_size, common_fields[2];
            int32_t signal;
        } sample;
    };
} perf_record;

static size_t mapping_size(void) {
    return (size_t)getpagesize() + RING_SIZE;
}

static void set_sources(const events *self, int state) {
    for (size_t i = 0; i < self->count; i++)
        sd_event_source_set_enabled(self->rings[i].source, state);
}

static int on_records(sd_event_source *source, int fd, uint32_t flags, void *context) {
    (void)source, (void)fd, (void)flags;
    events *self = context;
    set_sources(self, SD_EVENT_OFF);
    self->ready(self->context);
    return 0;
}

static int add_sampler(int ring, int processor) {
    int fd = endings_are_kept() ? -1 : endings_open_sampler(processor);
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring) == 0)
        return fd;
    close(fd);
    return -1;
}

static bool add_ring(events *self, sd_event *loop, int processor) {
    struct perf_event_attr wanted = {.type = PERF_TYPE_SOFTWARE,
                                     .size = sizeof wanted,
                                     .config = PERF_COUNT_SW_DUMMY,
                                     .sample_type = PERF_SAMPLE_TIME,
                                     .sample_id_all = true,
                                     .use_clockid = true,
                                     .clockid = CLOCK_MONOTONIC,
                                     .task = true,
                                     .comm = true,
                                     .comm_exec = true,
                                     .mmap = true,
                                     .mmap2 = true,
                                     .watermark = true,
                                     .wakeup_watermark = 1};
    int fd = (int)syscall(SYS_perf_event_open, &wanted, -1, processor, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return errno == ENODEV; /* the processor is offline */
    perf_ring *added = &self->rings[self->count];
    added->control = mmap(NULL, mapping_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int status = added->control == MAP_FAILED
                     ? -errno
                     : sd_event_add_io(loop, &added->source, fd, EPOLLIN, on_records, self);
    added->sampler = status >= 0 ? add_sampler(fd, processor) : -1;
    self->count += added->control != MAP_FAILED;
    if (status >= 0)
        return sd_event_source_set_io_fd_own(added->source, true) >= 0;
    close(fd);
    errno = -status;
    return false;
}

events *events_new(sd_event *loop, void (*ready)(void *context), void *context) {
    long processors = sysconf(_SC_NPROCESSORS_CONF);
    events *self = calloc(1, sizeof *self + (size_t)processors * sizeof(perf_ring));
    if (!self)
        return NULL;
    self->ready = ready;
    self->context = context;
    bool is_whole = true;
    for (int processor = 0; is_whole && processor < processors; processor++)
        is_whole = add_ring(self, loop, processor);
    if (is_whole && self->count)
        return self;
    int error = errno;
    events_free(self);
    errno = error;
    return NULL;
}

void events_free(events *self) {
    for (size_t i = 0; self && i < self->count; i++) {
        sd_event_source_disable_unref(self->rings[i].source);
        munmap(self->rings[i].control, mapping_size());
        if (self->rings[i].sampler >= 0)
            close(self->rings[i].sampler);
    }
    free(self);
}

static perf_record record_at(const struct perf_event_mmap_page *control, uint64_t position) {
    const uint8_t *data = (const uint8_t *)control + control->data_offset;
    size_t start = position % RING_SIZE;
    perf_record found;
    size_t before_end = RING_SIZE - start < sizeof found ? RING_SIZE - start : sizeof found;
    memcpy(&found, data + start, before_end);
    memcpy((uint8_t *)&found + before_end, data, sizeof found - before_end);
    return found;
}

/* A record other than a sample ends with its time. Records are aligned, so that cannot wrap. */
static uint64_t time_before(const struct perf_event_mmap_page *control, uint64_t end) {
    uint64_t time = 0;
    memcpy(&time, (const uint8_t *)control + control->data_offset + (end - sizeof time) % RING_SIZE,
           sizeof time);
    return time;
}

bool events_include_crashes(const events *self) {
    return self && self->rings[0].sampler >= 0;
}

/* False for a record that is of no interest. */
static bool decode(const perf_record *record, process_event *event) {
    *event = (process_event){.pid = (pid_t)record->pid};
    switch (record->header.type) {
    case PERF_RECORD_FORK:
        event->kind = EVENT_FORK;
        event->parent = (pid_t)record->parent;
        return record->pid != record->parent;
    case PERF_RECORD_COMM:
        event->kind = EVENT_EXEC;
        return record->header.misc & PERF_RECORD_MISC_COMM_EXEC;
    case PERF_RECORD_MMAP2:
        event->kind = EVENT_CODE;
        return record->inode;
    case PERF_RECORD_SAMPLE:
        event->kind = EVENT_CRASH;
        event->signal = record->sample.signal;
        return true;
    default:
        return false;
    }
}

typedef enum {
    FORKS,
    THE_REST
} drain_pass;

static bool read_ring(const events *self, const perf_ring *ring, drain_pass pass,
                      void (*note)(void *context, const process_event *event)) {
    uint64_t tail = ring->control->data_tail;
    /* The kernel reports a loss only along with the next record, which may be long in coming. So a
     * ring that is nearly full counts as a loss. */
    bool is_whole = ring->head - tail < RING_SIZE - LARGEST_RECORD;
    for (perf_record next; tail < ring->head; tail += next.header.size) {
        process_event event;
        next = record_at(ring->control, tail);
        is_whole = is_whole && next.header.type != PERF_RECORD_LOST;
        /* A process outside our PID namespace has the ID 0. */
        if (!decode(&next, &event) || event.pid <= 0 ||
            (event.kind == EVENT_FORK) != (pass == FORKS))
            continue;
        if (event.kind == EVENT_EXEC)
            event.time = time_before(ring->control, tail + next.header.size);
        note(self->context, &event);
    }
    return is_whole;
}

/* A child's own records may be in another processor's ring than its fork. So forks come first. */
bool events_drain(events *self, void (*note)(void *context, const process_event *event)) {
    bool is_whole = true;
    set_sources(self, SD_EVENT_ON);
    for (size_t i = 0; i < self->count; i++)
        self->rings[i].head = __atomic_load_n(&self->rings[i].control->data_head, __ATOMIC_ACQUIRE);
    for (size_t i = 0; i < self->count; i++)
        read_ring(self, &self->rings[i], FORKS, note);
    for (size_t i = 0; i < self->count; i++) {
        is_whole = read_ring(self, &self->rings[i], THE_REST, note) && is_whole;
        __atomic_store_n(&self->rings[i].control->data_tail, self->rings[i].head, __ATOMIC_RELEASE);
    }
    return is_whole;
}
