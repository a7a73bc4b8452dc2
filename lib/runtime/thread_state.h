/* What may run on a held thread.
 *
 * A function that runs on a borrowed thread would wait for ever for a lock that this very thread
 * holds, and would corrupt what the thread was in the middle of changing. So a thread is used only
 * if its whole stack shows that it is outside the C library and the allocator, or waits in a
 * function that holds none of their locks. */
#pragma once

#include "runtime/libc.h"
#include "unwind/stack.h"

/* Whether the thread has thread-local storage of its own, as all compiled code assumes. */
bool hp_thread_has_tls(const hp_process *process, const hp_thread *thread);

/* Sets `why` to NULL if the thread can call the C library, and fills `frames` in any case. */
hp_error *hp_why_thread_cannot_call(const hp_libc *libc, hp_unwinder *unwinder,
                                    const hp_thread *thread, hp_arena *arena, hp_backtrace *frames,
                                    const char **why);
