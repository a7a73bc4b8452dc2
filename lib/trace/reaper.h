/* Lets a target's exec finish while we stop its threads.
 *
 * Exec kills the other threads and waits until their tracer has collected them. Meanwhile it holds
 * a lock that attaching takes, and cannot stop, so a tracer with one thread would wait in vain. */
#pragma once

#include "process/process.h"

/* Starts a second thread of ours, which collects dead tracees until the arena is cleared. */
hp_error *hp_reaper_start(hp_arena *arena, hp_process *process);
