#include "commit/parking.h"

#include "trace/seccomp.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>

size_t hp_count_gate_moves(const hp_transition *transition) {
    size_t count = 0;
    while (count < transition->moves.count && transition->moves.items[count].phase <= HP_GATE)
        count++;
    return count;
}

hp_error *hp_set_parking(hp_session *session, const hp_transition *transition, bool is_on) {
    uint32_t hold = is_on;
    HP_EACH (record, &session->records)
        if (hp_ranges_contain(&transition->zones.parking, (*record)->header.parking.start))
            HP_TRY(hp_write_verified(&session->process, HP_CONTROL_FIELD(*record, hold), &hold,
                                     sizeof hold));
    return NULL;
}

bool hp_crowd_sleeps(const hp_world *world) {
    size_t sleeping = 0;
    HP_EACH (entry, &world->threads)
        sleeping += entry->is_blocked && hp_syscall_number(&entry->thread.registers) >= 0;
    return sleeping >= hp_max(HP_CROWD, world->blocked / 4 * 3);
}

/* A program that dispatches system calls has to handle SIGSYS. */
static bool handles_sigsys(const hp_process *process) {
    char *status = NULL;
    return !hp_succeeded(
               hp_read_text(process->arena, process->directory, "status", &status, NULL)) ||
           strtoull(hp_status_field(status, "SigCgt"), NULL, 16) >> (SIGSYS - 1) & 1;
}

void hp_note_parking_danger(hp_world *world, hp_thread *thread) {
    const hp_syscall wait = {SYS_futex, {0, FUTEX_WAIT_PRIVATE, 1}};
    if (world->parking_danger)
        return;
    hp_dispatch dispatch = hp_thread_dispatch(thread);
    world->is_dispatch_unknown = world->is_dispatch_unknown || dispatch == HP_DISPATCH_UNKNOWN;
    if (dispatch == HP_DISPATCH_ON)
        world->parking_danger = "a thread uses syscall user dispatch";
    else if (!hp_succeeded(hp_seccomp_allows(world->program->process, thread, &wait, 1)))
        world->parking_danger = "a seccomp filter forbids futex, or cannot be read";
}

const char *hp_parking_danger(hp_world *world) {
    HP_EACH (entry, &world->threads)
        if (entry->thread.phase == HP_THREAD_HELD)
            hp_note_parking_danger(world, &entry->thread);
    if (!world->parking_danger && world->is_dispatch_unknown &&
        handles_sigsys(world->program->process))
        world->parking_danger = "the process handles SIGSYS, and may use syscall user dispatch";
    return world->parking_danger;
}
