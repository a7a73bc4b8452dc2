/* A pool of threads that sleep in different calls until each is asked to run `work`. A patch must
 * replace `work` and `mark` together: the process aborts if old code meets new. */
#include "harness.h"

#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

enum {
    IN_EPOLL,
    IN_FUTEX,
    IN_READ,
    IN_TIMED_POLL,
    KINDS_OF_WAIT
};

enum {
    TO_WORK,
    TO_DAWDLE,
    TO_STAY,
    TO_EXEC
};

typedef struct {
    pthread_t thread;
    sem_t bell;
    int event, epoll;
    atomic_long id, order, asked, answered, result;
} sleeper;

static sleeper pool[512];
static long size;
static atomic_long signals_sent, signals_handled, spurious_interruptions, interruptions;
static atomic_int must_stay, stays;
static _Thread_local volatile sig_atomic_t has_had_signal;

long mark(long x);
OPAQUE long mark(long x) {
    return x * 0 + 1;
}

long work(long order);
OPAQUE long work(long order) {
    stays += order == TO_STAY;
    do
        usleep(order == TO_WORK ? 20 : 2000);
    while (order == TO_STAY && must_stay);
    if (mark(0) != 1)
        abort();
    return 1;
}

static void note_signal(int signal) {
    (void)signal;
    has_had_signal = 1;
    signals_handled++;
}

static long wait_once(sleeper *self) {
    eventfd_t count = 0;
    switch ((self - pool) % KINDS_OF_WAIT) {
    case IN_FUTEX:
        return sem_wait(&self->bell);
    case IN_EPOLL:
        if (epoll_wait(self->epoll, &(struct epoll_event){0}, 1, -1) < 0)
            return -1;
        break;
    case IN_TIMED_POLL:
        if (poll(&(struct pollfd){.fd = self->event, .events = POLLIN}, 1, 3600000) < 0)
            return -1;
        break;
    default:
        break;
    }
    return eventfd_read(self->event, &count);
}

/* A signal that is pending across the exec would find no handler, and end the new program. */
static void start_anew(void) {
    signal(SIGRTMIN, SIG_IGN);
    execl("./victim", "victim", NULL);
}

static void *serve(void *context) {
    sleeper *self = context;
    self->id = syscall(SYS_gettid);
    for (;;) {
        has_had_signal = 0;
        if (wait_once(self) < 0) {
            interruptions++;
            spurious_interruptions += !has_had_signal;
            continue;
        }
        long asked = self->asked;
        long order = atomic_exchange(&self->order, TO_WORK);
        if (order == TO_EXEC)
            start_anew();
        self->result = work(order);
        self->answered = asked;
    }
}

static void ring(sleeper *one) {
    one->asked++;
    if ((one - pool) % KINDS_OF_WAIT == IN_FUTEX)
        sem_post(&one->bell);
    else
        eventfd_write(one->event, 1);
}

static long answer_of(const sleeper *one) {
    for (long asked = one->asked; one->answered < asked;)
        usleep(100);
    return one->result;
}

PROBE(pool) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = note_signal}, NULL);
    for (; size < x; size++) {
        sleeper *one = &pool[size];
        sem_init(&one->bell, 0, 0);
        one->event = eventfd(0, EFD_CLOEXEC);
        one->epoll = size % KINDS_OF_WAIT == IN_EPOLL ? epoll_create1(EPOLL_CLOEXEC) : -1;
        epoll_ctl(one->epoll, EPOLL_CTL_ADD, one->event, &(struct epoll_event){.events = EPOLLIN});
        if (one->event < 0 || pthread_create(&one->thread, &small, serve, one) != 0)
            abort();
    }
    return size;
}

PROBE(id) {
    while (!pool[x].id)
        usleep(100);
    return pool[x].id;
}

PROBE(ring) {
    ring(&pool[x]);
    return 0;
}

PROBE(answer) {
    return answer_of(&pool[x]);
}

/* What every thread's `work` returns now, or 0 if they differ. */
PROBE(all) {
    long common = work(TO_WORK);
    for (long i = 0; i < size; i++)
        ring(&pool[i]);
    for (long i = 0; i < size; i++)
        common = answer_of(&pool[i]) == common ? common : 0;
    return common;
}

PROBE(dawdle) {
    return work(TO_DAWDLE);
}

static void *doze(void *unused) {
    for (;;)
        usleep(5000);
    return unused;
}

/* Starts threads that wake all the time, but never call `work`. */
PROBE(dozers) {
    pthread_attr_t small;
    pthread_t thread;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    for (long i = 0; i < x; i++)
        if (pthread_create(&thread, &small, doze, NULL) != 0)
            abort();
    return 0;
}

static void *stay(void *unused) {
    work(TO_STAY);
    return unused;
}

/* Has that sleeper enter `work` and stay there. With -1, a new thread does. */
PROBE(stay) {
    pthread_t thread;
    must_stay = 1;
    if (x < 0) {
        pthread_create(&thread, NULL, stay, NULL);
    } else {
        pool[x].order = TO_STAY;
        ring(&pool[x]);
    }
    while (!stays)
        usleep(100);
    return 0;
}

PROBE(leave) {
    must_stay = 0;
    return 0;
}

/* That sleeper calls exec, or with -1 this thread does. The new program gives the answer. */
PROBE(exec) {
    if (x < 0)
        start_anew();
    pool[x].order = TO_EXEC;
    ring(&pool[x]);
    for (;;)
        pause();
}

PROBE(signal) {
    signals_sent += pthread_kill(pool[x].thread, SIGRTMIN) == 0;
    return 0;
}

PROBE(ignored_signal) {
    return pthread_kill(pool[x].thread, SIGWINCH);
}

PROBE(lost_signals) {
    long sent = signals_sent;
    return signals_handled < sent;
}

PROBE(interruptions) {
    return interruptions;
}

PROBE(spurious_interruptions) {
    return spurious_interruptions;
}

static void *live_briefly(void *unused) {
    work(TO_WORK);
    return unused;
}

/* One random event. */
PROBE(stir) {
    static unsigned seed = 1;
    pthread_t thread;
    long chosen = rand_r(&seed) % size;
    int event = rand_r(&seed) % 6;
    if (event == 0)
        probe_signal(chosen);
    else if (event == 1)
        probe_ignored_signal(chosen);
    else if (event == 2 && pthread_create(&thread, NULL, live_briefly, NULL) == 0)
        pthread_detach(thread);
    else
        ring(&pool[chosen]);
    return usleep(300);
}
