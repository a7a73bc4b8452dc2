/* Keeping our own work out of the way of the target's. Both last until the process is let go. */
#pragma once

#include "process/process.h"

/* Makes our short sleeps as short as they were asked to be. */
void hp_sleep_precisely(hp_process *process);
/* Moves us off this processor, on which a thread of the target runs, if another is left to us. */
void hp_avoid_processor(hp_process *process, int processor);
/* The same for those of a few threads, as it would take long to look at thousands. */
void hp_avoid_busy_processors(hp_process *process);
bool hp_has_own_processor(const hp_process *process);
void hp_restore_scheduling(hp_process *process);
