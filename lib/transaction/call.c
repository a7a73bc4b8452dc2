/* A function that runs on a borrowed thread would wait for ever for a lock that this very thread
 * holds. So the thread must be outside the C library and the allocator, or asleep in a call that
 * its own code made. */
#include "transaction/hooks.h"

#include "base/clock.h"

#include <fnmatch.h>
#include <sys/syscall.h>

static bool matches_any(const char *name, const char *const *patterns, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

static bool is_runtime(hp_program *program, uint64_t address) {
    static const char *const modules[] = {"libc.so*",  "libc-*.so",   "libpthread*",
                                          "libgcc_s*", "lib*malloc*", "libunwind*"};
    static const char *const functions[] = {"*alloc",    "*free",     "_int_*",
                                            "_IO_*",     "_Unwind_*", "_dl_*",
                                            "*memalign", "*fork",     "__*register_frame*"};
    hp_module *module = hp_module_at(program, address);
    if (!module || !module->is_executable)
        return module && (module->is_interpreter || module->is_vdso ||
                          matches_any(module->name, modules, HP_COUNT(modules)));
    const hp_symbol *symbol =
        hp_symtab_covering(hp_module_symtab(program, module), address - module->bias);
    return symbol && matches_any(symbol->name, functions, HP_COUNT(functions));
}

static bool waits_for_events(const hp_registers *registers) {
    static const long calls[] = {
        SYS_read,          SYS_readv,           SYS_poll,
        SYS_ppoll,         SYS_select,          SYS_pselect6,
        SYS_epoll_wait,    SYS_epoll_pwait,     SYS_accept,
        SYS_accept4,       SYS_recvfrom,        SYS_recvmsg,
        SYS_nanosleep,     SYS_clock_nanosleep, SYS_pause,
        SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_wait4,
        SYS_waitid,        SYS_msgrcv,          SYS_semop,
        SYS_semtimedop,    SYS_restart_syscall, SYS_epoll_pwait2,
        SYS_io_getevents,  SYS_io_uring_enter,  SYS_sched_yield,
    };
    long number = hp_syscall_number(registers);
    for (size_t i = 0; i < HP_COUNT(calls); i++)
        if (calls[i] == number)
            return true;
    /* Locks use the plain wait; conditions, joins and semaphores the one with a bit set. */
    const uint64_t wait_bitset = 9;
    return number == SYS_futex && (hp_syscall_argument(registers, 1) & 0x7f) == wait_bitset;
}

static bool holds_no_runtime_lock(void *context, const hp_thread *thread) {
    hp_session *session = context;
    hp_range nowhere = {1, 2};
    hp_verdict verdict;
    hp_check_stack(session->unwinder, thread, &(hp_zones){.functions = {&nowhere, 1, 0}}, &verdict);
    size_t at = 0;
    size_t end = verdict.frame_count;
    while (at < end && is_runtime(&session->program, verdict.frames[at] - (at > 0)))
        at++;
    if (at > 0 && !waits_for_events(&thread->registers))
        return false;
    /* The library's frames at the root started the thread. Any others mean a callback or a signal
     * handler, which may have interrupted anything. */
    const size_t root_frames = 3;
    for (; at + root_frames < end; at++)
        if (is_runtime(&session->program, verdict.frames[at] - (at > 0)))
            return false;
    return true;
}

uint64_t hp_runtime_function(hp_program *program, const char *name) {
    uint64_t found = 0;
    HP_EACH (module, &program->modules) {
        hp_matches matches = {0};
        hp_succeeded(hp_match_name(program, module, name, &matches));
        HP_EACH (match, &matches)
            if (match->symbol->type == STT_FUNC &&
                (module->is_executable || (match->symbol->is_exported && !found)))
                found = hp_match_address(*match);
    }
    return found;
}

hp_error *hp_call_in_target(hp_session *session, const hp_record *record, uint64_t function,
                            uint64_t first, uint64_t second, int64_t *result) {
    hp_process *process = &session->process;
    HP_TRY(hp_session_load_unwinder(session));
    hp_call call = {function,
                    {first, second},
                    record->header.stack_top,
                    hp_runtime_function(&session->program, "__errno_location")};
    is_runtime(&session->program, process->entry_point); /* sorts the symbols before any stop */
    uint64_t deadline = hp_now() + hp_max(session->options.timeout_ns, HP_SECOND);
    hp_thread thread;
    HP_TRY(hp_session_borrow(session, holds_no_runtime_lock, deadline, &thread));
    hp_error *error =
        hp_run_call(process, &thread, hp_workspace_of(record), &call, deadline + HP_SECOND, result);
    hp_session_give_back(session, &thread);
    return error;
}
