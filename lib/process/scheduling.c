#include "process/scheduling.h"

#include "base/clock.h"
#include "process/tasks.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define LONGEST_SPELL (80 * HP_US)
#define BREATHER (10 * HP_US)

enum {
    SAMPLED_THREADS = 8
};

void hp_sleep_precisely(hp_process *process) {
    if (!process->own_timer_slack) {
        process->own_timer_slack = prctl(PR_GET_TIMERSLACK);
        prctl(PR_SET_TIMERSLACK, 1);
    }
}

void hp_avoid_processor(hp_process *process, int processor) {
    cpu_set_t allowed;
    if (processor < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
        !CPU_ISSET((size_t)processor, &allowed))
        return;
    if (!CPU_COUNT(&process->own_processors))
        process->own_processors = allowed;
    CPU_CLR((size_t)processor, &allowed);
    /* If the target uses every processor, the choice is left to the scheduler. */
    process->is_crowded = process->is_crowded || !CPU_COUNT(&allowed);
    sched_setaffinity(0, sizeof allowed, process->is_crowded ? &process->own_processors : &allowed);
}

void hp_avoid_busy_processors(hp_process *process) {
    HP_SCRATCH(scratch);
    hp_thread_ids ids = {0};
    if (hp_count_threads(process) > SAMPLED_THREADS ||
        !hp_succeeded(hp_list_threads(process, &scratch, &ids)))
        ids = (hp_thread_ids){&process->live_thread, 1, 0};
    HP_EACH (id, &ids)
        hp_avoid_processor(process, hp_read_task(process, *id).processor);
}

bool hp_has_own_processor(const hp_process *process) {
    return CPU_COUNT(&process->own_processors) && !process->is_crowded;
}

uint64_t hp_own_time_in_queue(void) {
    HP_SCRATCH(scratch);
    char *text = NULL;
    if (!hp_succeeded(hp_read_text(&scratch, AT_FDCWD, "/proc/thread-self/schedstat", &text, NULL)))
        return 0;
    return strtoull(text + strcspn(text, " "), NULL, 10);
}

void hp_give_way(void) {
    static _Thread_local uint64_t last_call, spell_began;
    uint64_t now = hp_now();
    if (now - last_call > LONGEST_SPELL * 10)
        spell_began = now;
    if (now - spell_began > LONGEST_SPELL) {
        hp_sleep(BREATHER);
        spell_began = now = hp_now();
    }
    last_call = now;
}

void hp_restore_scheduling(hp_process *process) {
    if (process->own_timer_slack > 0)
        prctl(PR_SET_TIMERSLACK, process->own_timer_slack);
    if (CPU_COUNT(&process->own_processors))
        sched_setaffinity(0, sizeof process->own_processors, &process->own_processors);
}
