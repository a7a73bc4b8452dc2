/* Keeps our own work out of the target's way. The settings last until hp_process_let_go. */
#pragma once

#include "process/process.h"

/* Turns off timer slack, so that our short sleeps do not lengthen a pause. */
void hp_sleep_precisely(hp_process *process);
/* Moves us off a processor that the target uses, if another is left to us. Ignores -1. */
void hp_avoid_processor(hp_process *process, int processor);
/* The same for each running thread of a small process, or for the main thread of a large one. */
void hp_avoid_busy_processors(hp_process *process);
bool hp_has_own_processor(const hp_process *process);
void hp_restore_scheduling(hp_process *process);
/* How long the calling thread has waited for a processor so far. 0 if the kernel does not tell. */
uint64_t hp_own_time_in_queue(void);
/* Call it often during long work that holds no thread for long. A thread of the target that wakes
 * on our processor cannot preempt a worker's high priority, so now and then this sleeps. */
void hp_give_way(void);
