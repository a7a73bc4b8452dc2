#include "trace/sentries.h"

#include "base/clock.h"
#include "process/scheduling.h"
#include "trace/hold.h"
#include "trace/own_thread.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* A thread that wakes this soon after it was guarded had been woken during its check. */
#define WOKEN_MEANWHILE (100 * HP_US)
#define NAP (20 * HP_US)
#define ANY_EVENT (WEXITED | WSTOPPED | WNOWAIT | __WALL | __WNOTHREAD)

enum {
    /* A wait walks all tracees of that sentry, and so does its exit, under a lock that every stop
     * needs. But each stop walks all waiting sentries, so there must not be too many. */
    SENTRIES_PER_ROUND = 40,
    FEWEST_POSTS = 32,
    AT_ONCE = 4, /* threads that are on their way to being guarded */
    FAIR_SAMPLE = 64,
    INTERVAL_MS = 10
};

/* A thread between its interruption and its return to sleep. */
typedef struct {
    hp_post *post; /* NULL if the slot is free */
    hp_thread thread;
    bool is_checked;
} arrival;

typedef struct sentry {
    hp_sentries *all;
    struct sentry *next;
    pthread_t thread;
    _Atomic pid_t id;
    hp_post *posts;
    size_t count, begun;
    arrival arrivals[AT_ONCE];
    size_t arriving;
    bool has_turn;
    uint64_t queued; /* hp_own_time_in_queue at the start of its last wait; 0 if unknown */
} sentry;

struct hp_sentries {
    hp_arena *arena;
    hp_process *process;
    hp_sleeper_check *check;
    void *context;
    sentry *list;
    pthread_rwlock_t freezer; /* sentries read-lock it to let a thread go */
    bool is_frozen;
    _Atomic uint64_t longest_hold;
    _Atomic size_t guarded;

    /* One sentry at a time has the turn, and may use the process, the arena and these. */
    int turn_ended; /* an eventfd */
    hp_error *error;
    size_t tried;
    _Atomic uint64_t progress_at;
    _Atomic pid_t awaited;
    _Atomic bool is_waiting; /* for the kernel, with no thread held */
    _Atomic bool must_stop;
};

static void note_hold(hp_sentries *all, uint64_t since) {
    uint64_t held = hp_now() - since;
    uint64_t longest = all->longest_hold;
    while (held > longest && !atomic_compare_exchange_weak(&all->longest_hold, &longest, held)) {
    }
}

static void fail(hp_sentries *all, hp_error *error) {
    all->error = hp_first_error(all->error, error);
    all->must_stop = all->must_stop || all->error;
}

static void free_slot(sentry *self, arrival *slot) {
    slot->post = NULL;
    self->arriving--;
}

/* Threads that wake about as fast as they are guarded are better held. */
static bool is_in_vain(const hp_sentries *all) {
    return all->tried >= FAIR_SAMPLE && all->guarded < all->tried / 4;
}

static void interrupt_more(sentry *self) {
    hp_sentries *all = self->all;
    for (arrival *slot = self->arrivals; slot < self->arrivals + AT_ONCE; slot++) {
        while (!slot->post && self->begun < self->count && !all->must_stop) {
            hp_post *post = &self->posts[self->begun++];
            *slot = (arrival){.thread.id = post->id};
            post->stopped_at = hp_now();
            fail(all, hp_thread_interrupt(all->process, &slot->thread));
            /* A thread that we trace is followed to its stop, even after an error. */
            if (slot->thread.phase == HP_THREAD_RESUMED)
                hp_ignore(hp_thread_interrupt(all->process, &slot->thread));
            if (slot->thread.phase != HP_THREAD_STOPPING)
                continue;
            slot->post = post;
            self->arriving++;
            all->tried++;
            all->must_stop = all->must_stop || is_in_vain(all);
        }
        if (slot->post)
            all->awaited = slot->post->id;
    }
}

/* Such a call makes no thread and changes no mapping, so it may go on during a commit. */
static bool only_waits(long call) {
    return hp_wait_kind_of(call) != HP_NO_WAIT || hp_syscall_can_repeat(call);
}

static bool goes_back_to_sleep(const hp_thread *thread) {
    hp_syscall_fate fate = hp_fate_of_syscall(&thread->registers);
    return !thread->signal && !thread->is_job_stopped &&
           (fate == HP_SYSCALL_RESTARTS || fate == HP_SYSCALL_RESUMES);
}

static void check_or_let_go(sentry *self, arrival *slot) {
    hp_sentries *all = self->all;
    hp_thread *thread = &slot->thread;
    fail(all, hp_thread_await(all->process, thread, 0));
    if (thread->phase == HP_THREAD_HELD && !slot->is_checked && !all->error) {
        long call = hp_syscall_number(&thread->registers);
        if (call >= 0 && !only_waits(call))
            slot->post->state = HP_UNGUARDABLE;
        else if (goes_back_to_sleep(thread) && all->check(all->context, thread))
            fail(all, hp_thread_run_to_syscall(thread));
        slot->is_checked = true;
        slot->post->needs_detaching = thread->was_restarted;
    }
    if (thread->phase == HP_THREAD_HELD) {
        hp_thread_detach(all->process, thread, 0);
        note_hold(all, slot->post->stopped_at);
    }
    if (thread->phase == HP_THREAD_FREE || thread->phase == HP_THREAD_GONE)
        free_slot(self, slot);
}

/* A checked thread has stopped at the entry of its restarted call. It cannot be detached there,
 * since that would interrupt the call, so after a failure the same stop is served again. */
static void send_to_sleep(sentry *self, arrival *slot) {
    if (!hp_succeeded(hp_thread_run_to_syscall(&slot->thread)))
        return;
    slot->post->guarded_at = hp_now();
    slot->post->state = HP_GUARDED;
    self->all->guarded++;
    free_slot(self, slot);
}

static void let_go(sentry *self, pid_t id) {
    hp_sentries *all = self->all;
    /* The thread has been stopped for as long as we have waited for a processor. */
    uint64_t queued = self->queued ? hp_max(hp_own_time_in_queue(), self->queued) : 0;
    uint64_t woken_at = hp_now() - (queued - self->queued);
    hp_post *post = self->posts;
    while (post < self->posts + self->begun && post->id != id)
        post++;
    pthread_rwlock_rdlock(&all->freezer);
    if (hp_thread_dismiss(all->process, id) && post < self->posts + self->begun &&
        post->state == HP_GUARDED) {
        post->state = HP_UNGUARDED;
        all->guarded--;
        note_hold(all, woken_at < post->guarded_at + WOKEN_MEANWHILE ? post->stopped_at : woken_at);
    }
    pthread_rwlock_unlock(&all->freezer);
}

static void serve(sentry *self, const siginfo_t *event) {
    arrival *slot = self->arrivals;
    while (slot < self->arrivals + AT_ONCE && !(slot->post && slot->post->id == event->si_pid))
        slot++;
    if (slot == self->arrivals + AT_ONCE) {
        let_go(self, event->si_pid);
        return;
    }
    if (slot->is_checked && hp_is_syscall_stop(event))
        send_to_sleep(self, slot);
    else
        check_or_let_go(self, slot);
    self->all->progress_at = hp_now();
}

static void end_turn(sentry *self) {
    self->has_turn = false;
    eventfd_write(self->all->turn_ended, 1);
}

/* False if the sentry has no tracee. */
static bool await_event(sentry *self, siginfo_t *event) {
    int status = 0;
    if (self->has_turn)
        self->all->is_waiting = true;
    else
        self->queued = hp_own_time_in_queue();
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    do
        status = waitid(P_ALL, 0, event, ANY_EVENT);
    while (status != 0 && errno == EINTR);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    if (self->has_turn)
        self->all->is_waiting = false;
    return status == 0;
}

static bool serve_if_any(sentry *self) {
    siginfo_t event = {0};
    if (waitid(P_ALL, 0, &event, ANY_EVENT | WNOHANG) != 0 || !event.si_pid)
        return false;
    serve(self, &event);
    return true;
}

/* The sentry's exit detaches most sleepers, without waking them. That will not do for a call which
 * an ignored signal would end with EINTR, since that signal may be on its way just then. */
static void detach_those_at_risk(void *context) {
    sentry *self = context;
    self->queued = 0;
    hp_post *end = self->posts + self->begun;
    uint64_t deadline = hp_now() + self->all->process->timeout;
    for (hp_post *oldest = self->posts, *next = oldest; oldest < end && hp_now() < deadline;) {
        if (serve_if_any(self))
            continue;
        if (!oldest->needs_detaching || oldest->state != HP_GUARDED) {
            oldest++;
        } else if (next < oldest) {
            next = oldest;
        } else if (next < end && next < oldest + AT_ONCE) {
            hp_thread thread = {.id = next->id, .phase = HP_THREAD_RESUMED};
            if (!next->needs_detaching || next->state != HP_GUARDED ||
                hp_succeeded(hp_thread_interrupt(self->all->process, &thread)))
                next++;
        } else {
            hp_hold_renew(0);
            hp_sleep(NAP);
        }
    }
}

/* Returns when the sentry has no tracee left. It is cancelled in its wait before that, as a rule.
 */
static void keep_guard(sentry *self) {
    for (siginfo_t event = {0};;) {
        if (self->has_turn)
            hp_give_way();
        /* The kernel reports the newest tracee first, so more work would starve a woken thread. */
        if (self->has_turn && serve_if_any(self))
            continue;
        if (self->has_turn)
            interrupt_more(self);
        if (self->has_turn && !self->arriving)
            end_turn(self);
        if (!await_event(self, &event))
            break;
        serve(self, &event);
    }
    pthread_rwlock_rdlock(&self->all->freezer);
    for (hp_post *post = self->posts; post < self->posts + self->begun; post++)
        if (post->state == HP_GUARDED)
            post->state = HP_UNGUARDED;
    pthread_rwlock_unlock(&self->all->freezer);
    if (self->has_turn)
        end_turn(self);
}

static void *run_sentry(void *context) {
    sentry *self = context;
    self->id = (pid_t)syscall(SYS_gettid);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    pthread_cleanup_push(detach_those_at_risk, self);
    keep_guard(self);
    pthread_cleanup_pop(false);
    return NULL;
}

static void unload(void *library) {
    dlclose(library);
}

hp_error *hp_sentries_new(hp_arena *arena, hp_process *process, hp_sleeper_check *check,
                          void *context, hp_sentries **sentries) {
    hp_sentries *made = NULL;
    *sentries = NULL;
    /* pthread_cancel would load this while threads wait for the sentries, or abort without it. */
    void *unwinder = dlopen(LIBGCC_S_SO, RTLD_NOW);
    if (!unwinder)
        return NULL;
    HP_TRY(hp_defer(arena, unload, unwinder));
    HP_NEW(arena, made, 1);
    *made = (hp_sentries){arena, process, check, context, .freezer = PTHREAD_RWLOCK_INITIALIZER};
    made->turn_ended = eventfd(0, EFD_CLOEXEC);
    if (made->turn_ended < 0)
        return hp_fail_errno("cannot start a thread");
    HP_TRY(hp_defer_close(arena, made->turn_ended));
    *sentries = made;
    return NULL;
}

static void wait_until_ended(sentry *one) {
    pthread_join(one->thread, NULL);
    /* The join returns before the kernel has detached the thread's tracees. One that wakes during
     * that has to wait. */
    uint64_t joined_at = hp_now();
    uint64_t deadline = joined_at + one->all->process->timeout;
    while (syscall(SYS_tgkill, getpid(), one->id, 0) == 0 && hp_now() < deadline)
        hp_sleep(NAP);
    note_hold(one->all, joined_at);
}

/* Takes the turn from the newest sentry, by ending it. Its posts keep their states, so nothing may
 * rely on them afterwards. */
static void end_newest(hp_sentries *self) {
    sentry *newest = self->list;
    self->must_stop = true;
    self->list = newest->next;
    pthread_cancel(newest->thread);
    wait_until_ended(newest);
}

/* The lease is renewed only while the sentry gets on, or waits in the kernel for a thread. */
static hp_error *await_turn(hp_sentries *self, uint64_t patience, hp_thread *late) {
    struct pollfd ended = {.fd = self->turn_ended, .events = POLLIN};
    for (uint64_t progress_at = 0; poll(&ended, 1, INTERVAL_MS) <= 0;) {
        uint64_t earlier = progress_at;
        progress_at = self->progress_at;
        hp_error *error = hp_process_check(self->process);
        if (error || hp_now() - progress_at > patience) {
            *late = (hp_thread){.id = self->awaited, .phase = HP_THREAD_STOPPING};
            end_newest(self);
            return error;
        }
        if (progress_at != earlier || self->is_waiting)
            hp_hold_renew(0);
    }
    eventfd_read(self->turn_ended, &(eventfd_t){0});
    hp_hold_renew(0);
    return NULL;
}

hp_error *hp_sentries_guard(hp_sentries *self, hp_post *posts, size_t count, uint64_t patience,
                            hp_thread *late) {
    hp_error *error = NULL;
    self->must_stop = false;
    size_t share = hp_max(FEWEST_POSTS, count / SENTRIES_PER_ROUND + 1);
    for (size_t first = 0; first < count && !self->must_stop; first += share) {
        sentry *one = NULL;
        HP_NEW(self->arena, one, 1);
        *one = (sentry){self, self->list, .posts = posts + first,
                        .count = hp_min(count - first, share), .has_turn = true};
        self->progress_at = hp_now();
        self->awaited = posts[first].id;
        /* The threads that get no sentry are held instead. */
        if (!hp_succeeded(hp_start_own_thread(run_sentry, one, &one->thread)))
            break;
        self->list = one;
        error = await_turn(self, patience, late);
    }
    error = hp_first_error(error, self->error);
    self->error = NULL;
    return error;
}

void hp_sentries_freeze(hp_sentries *self) {
    pthread_rwlock_wrlock(&self->freezer);
    self->is_frozen = true;
}

void hp_sentries_thaw(hp_sentries *self) {
    if (self->is_frozen)
        pthread_rwlock_unlock(&self->freezer);
    self->is_frozen = false;
}

uint64_t hp_sentries_end(hp_sentries *self) {
    hp_sentries_thaw(self);
    while (self->list) {
        hp_hold_renew(0);
        hp_sleep(NAP); /* for the threads that the thaw or the last exit has woken */
        end_newest(self);
    }
    return self->longest_hold;
}
