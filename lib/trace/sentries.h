/* Keeps sleeping threads from running the program's code unnoticed, without holding them.
 *
 * A sentry is a thread of ours. It stops a sleeper, has it checked, and sends it back into its
 * system call under PTRACE_SYSCALL. The sleeper is then guarded: it stops again when that call
 * ends. Its sentry detaches it at once, and so it is no longer guarded. While the sentries are
 * frozen they detach no thread, and a guarded thread is as good as a held one. */
#pragma once

#include "trace/thread.h"

typedef enum {
    HP_UNGUARDED, /* it woke, or failed the check */
    HP_GUARDED,
    HP_UNGUARDABLE, /* its system call is not known to do nothing but wait */
} hp_guard_state;

/* One try at guarding a thread. */
typedef struct {
    pid_t id;
    _Atomic hp_guard_state state;
    bool needs_detaching;
    uint64_t stopped_at, guarded_at;
} hp_post;

typedef struct hp_sentries hp_sentries;

/* Says whether a held thread may be guarded. It runs on a sentry, but never on two at once, and
 * only while hp_sentries_guard waits. */
typedef bool hp_sleeper_check(void *context, hp_thread *thread);

/* Sets `sentries` to NULL if this process cannot have any. Else hp_sentries_end must follow. */
hp_error *hp_sentries_new(hp_arena *arena, hp_process *process, hp_sleeper_check *check,
                          void *context, hp_sentries **sentries);
/* Tries to guard the thread of each post, and gives up once most of them wake again. The posts must
 * last until the end. `late` is set if a thread has not stopped within `patience` nanoseconds. */
hp_error *hp_sentries_guard(hp_sentries *self, hp_post *posts, size_t count, uint64_t patience,
                            hp_thread *late);
/* No post changes its state until the thaw. A thread that wakes meanwhile waits. */
void hp_sentries_freeze(hp_sentries *self);
void hp_sentries_thaw(hp_sentries *self);
/* Detaches all threads, most without waking them. Returns the longest time for which a thread that
 * wanted to run was held. */
uint64_t hp_sentries_end(hp_sentries *self);
