/* Writes from inside the process, while its threads run. A borrowed thread makes all the stores, in
 * one stub that finishes even if we die. From outside, a write could be seen half done, and our
 * death could leave threads spinning on a self-jump. */
#include "commit/watch.h"
#include "commit/write.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

typedef HP_VECTOR(hp_step) step_list;

static hp_step syscall_step(long number, uint64_t first, uint64_t second, uint64_t third) {
    return (hp_step){.kind = HP_STEP_SYSCALL, .call = {number, {first, second, third}}};
}

typedef enum {
    MAKE_WRITABLE,
    RESTORE_PROTECTION
} protection_change;

hp_error *hp_prepare_to_write_inside(hp_process *process) {
    return hp_may_hide_protection()
               ? hp_read_text(process->arena, process->directory, "smaps", &process->smaps, NULL)
               : NULL;
}

static int whole_protection(const hp_process *process, const hp_mapping *mapping) {
    const char *entry = process->smaps ? hp_smaps_entry(process->smaps, mapping) : NULL;
    return mapping->protection |
           (entry ? hp_hidden_protection(hp_status_field(entry, "VmFlags")) : 0);
}

static hp_error *add_protections(const hp_process *process, hp_arena *arena, const hp_ranges *pages,
                                 protection_change change, step_list *steps) {
    bool opening = change == MAKE_WRITABLE;
    HP_EACH (range, pages) {
        for (uint64_t at = range->start; at < range->end;) {
            const hp_mapping *mapping = hp_mapping_at(process, at);
            if (!mapping)
                return hp_fail(HOTPATCH_DRIFT, "a site is no longer mapped");
            uint64_t end = hp_min(range->end, mapping->range.end);
            hp_step step = syscall_step(SYS_mprotect, at, end - at,
                                        (uint64_t)whole_protection(process, mapping) |
                                            (opening ? PROT_WRITE : 0));
            step.kind = opening ? HP_STEP_SYSCALL : HP_STEP_CLEANUP;
            if (!(mapping->protection & PROT_WRITE))
                HP_PUSH(arena, steps, step);
            at = end;
        }
    }
    return NULL;
}

static hp_error *list_steps(const hp_process *process, hp_arena *arena, const hp_move *moves,
                            size_t count, step_list *steps) {
    hp_ranges pages = {0};
    bool has_code = false;
    for (const hp_move *move = moves; move < moves + count; move++) {
        const hp_write *write = &move->write;
        has_code = has_code || write->is_code;
        if (move->site)
            HP_PUSH(arena, &pages,
                    (hp_range){hp_align_down(write->address, hp_page_size()),
                               hp_align_up(write->address + write->size, hp_page_size())});
    }
    hp_ranges_merge(&pages);
    /* The first registration takes milliseconds, so it comes before any thread can be spinning. */
    if (has_code)
        HP_PUSH(arena, steps,
                syscall_step(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE, 0,
                             0));
    /* Each core must fetch anew before it can reach the code that was written from outside. */
    if (has_code && !HP_HAS_COHERENT_CODE)
        HP_PUSH(arena, steps,
                syscall_step(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE, 0, 0));
    HP_TRY(add_protections(process, arena, &pages, MAKE_WRITABLE, steps));
    for (const hp_move *move = moves; move < moves + count; move++) {
        hp_store stores[HP_MAX_STORES];
        size_t store_count = hp_plan_stores(&move->write, stores);
        for (size_t i = 0; i < store_count; i++) {
            HP_PUSH(arena, steps, (hp_step){.kind = HP_STEP_STORE, .store = stores[i]});
            if (move->write.is_code)
                HP_PUSH(
                    arena, steps,
                    syscall_step(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE, 0, 0));
        }
    }
    return add_protections(process, arena, &pages, RESTORE_PROTECTION, steps);
}

hp_error *hp_write_from_inside(hp_session *session, hp_thread *thread, const hp_move *moves,
                               size_t count, int64_t *result) {
    HP_SCRATCH(scratch);
    step_list steps = {0};
    HP_TRY(list_steps(&session->process, &scratch, moves, count, &steps));
    const hp_record *largest = moves->record;
    for (const hp_move *move = moves; move < moves + count; move++)
        if (hp_size(move->record->header.workspace) > hp_size(largest->header.workspace))
            largest = move->record;
    return hp_run_writer(&session->process, thread, hp_workspace_of(largest), steps.items,
                         steps.count, result);
}

/* A real-time thread that spins on a self-jump could keep the writer from ever removing it. */
static hp_error *could_starve(const hp_process *process, const hp_transition *transition,
                              bool *could) {
    HP_SCRATCH(scratch);
    hp_thread_ids ids = {0};
    bool spins = false;
    HP_EACH (move, &transition->moves)
        spins = spins || hp_sequence_for(&move->write) == HP_SPINLOCK_JUMP;
    if (spins)
        HP_TRY(hp_list_threads(process, &scratch, &ids));
    HP_EACH (id, &ids) {
        int policy = sched_getscheduler(*id) & ~SCHED_RESET_ON_FORK;
        if (policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE)
            *could = *could || !hp_read_task(process, *id).is_kernel_worker;
    }
    return NULL;
}

static hp_error *read_back(hp_session *session, hp_transition *transition) {
    HP_EACH (change, &transition->changes) {
        uint8_t found[HP_SITE_MAX];
        HP_TRY(hp_read(&session->process, change->write.address, found, change->write.size));
        /* The program may already have stored to its variable again. */
        if (!(change->site->flags & HP_SITE_VOLATILE) &&
            memcmp(found, change->write.after, change->write.size) != 0)
            return hp_fail(HOTPATCH_DRIFT, "the bytes written at %s read back changed",
                           change->site->place.text);
    }
    return NULL;
}

static hp_error *borrow_and_write(hp_session *session, const hp_transition *transition,
                                  const hp_watch *watch, int64_t *result) {
    hp_thread thread;
    HP_TRY(hp_session_borrow(session, session->deadline, &thread));
    hp_error *error = hp_watch_check(session, watch);
    if (!error)
        error = hp_write_from_inside(session, &thread, transition->moves.items,
                                     transition->moves.count, result);
    hp_session_give_back(session, &thread);
    return error;
}

hp_error *hp_write_live(hp_session *session, hp_transition *transition) {
    hp_process *process = &session->process;
    bool is_real_time = false;
    HP_TRY(could_starve(process, transition, &is_real_time));
    if (is_real_time) {
        transition->why_stop = "the process has real-time threads";
        return NULL;
    }
    HP_TRY(hp_prepare_to_write_inside(process));
    HP_TRY(hp_adopt_variables(session, transition));
    int64_t result = 0;
    hp_watch watch = {0};
    HP_TRY(hp_watch_begin(session, transition->arena, &watch));
    hp_error *error = borrow_and_write(session, transition, &watch, &result);
    if (error && error->code == HOTPATCH_REFUSED) {
        transition->why_stop = hp_format(session->arena, "%s", error->message);
        hotpatch_error_free(error);
        return NULL;
    }
    HP_TRY(error);
    if (result == 0)
        hp_log_moves(transition->moves.items, transition->moves.count, "from inside");
    else if (result < 0)
        transition->why_stop = hp_format(
            session->arena, "the process cannot write its own code (%s)", strerror((int)-result));
    else
        transition->why_stop = "a site changed while it was being written";
    return result ? NULL : read_back(session, transition);
}
