#include "trace/thread.h"

#include "base/clock.h"
#include "process/denial.h"
#include "process/scheduling.h"
#include "trace/hold.h"
#include "trace/rewinding.h"
#include "trace/waits.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

static hp_error *request(const hp_thread *thread, enum __ptrace_request what, uintptr_t address,
                         uintptr_t data, const char *action) {
    if (ptrace(what, thread->id, address, data) >= 0)
        return NULL;
    return hp_fail_errno("cannot %s thread %d", action, thread->id);
}

/* A traced thread that ptrace cannot find is being killed. The next wait collects it. */
static hp_error *unless_vanished(hp_error *error) {
    if (!error || error->errnum != ESRCH)
        return error;
    hotpatch_error_free(error);
    return NULL;
}

static void mark_gone(hp_process *process, hp_thread *thread) {
    thread->phase = HP_THREAD_GONE;
    if (thread->id != process->pid)
        return;
    process->main_thread_gone = true;
    /* No wait reports on the main thread while other threads are left. */
    if (!thread->exit_status)
        thread->exit_status = hp_read_task(process, thread->id).exit_status;
}

static bool has_exited(const hp_process *process, const hp_thread *thread) {
    char state = hp_thread_run_state(process, thread->id);
    return state == 0 || state == 'Z' || state == 'X';
}

static long tracer_of(const hp_process *process, const hp_thread *thread) {
    char *text = NULL;
    const char *path = hp_format(process->arena, "%d/status", thread->id);
    return hp_succeeded(hp_read_text(process->arena, process->tasks, path, &text, NULL))
               ? strtol(hp_status_field(text, "TracerPid"), NULL, 10)
               : 0;
}

static hp_error *explain_refusal(const hp_process *process, const hp_thread *thread,
                                 hp_error *error) {
    hp_arena *arena = process->arena;
    char *text = NULL;
    /* An attach that waited for another thread's exec finds the old main thread dead, and gives
     * EPERM. By then the process's ID belongs to a live thread again. */
    hp_error *ending = hp_process_check(process);
    if (ending)
        return hp_first_error(ending, error);
    long tracer = tracer_of(process, thread);
    if (tracer == 0)
        return error->errnum == EACCES ? hp_blame_selinux(error, "ptrace") : error;
    hotpatch_error_free(error);
    const char *path = hp_format(arena, "/proc/%ld/comm", tracer);
    const char *name = hp_succeeded(hp_read_text(arena, AT_FDCWD, path, &text, NULL)) ? text : "";
    return hp_fail(HOTPATCH_BUSY, "it is already traced by %ld (%.*s); detach that tracer first",
                   tracer, (int)strcspn(name, "\n"), name);
}

/* After an exec or exit we may still trace the process's ID: a thread that calls exec takes that ID
 * over, and a dead main thread is kept from its parent until we collect it. */
static void release_ended_program(hp_process *process) {
    hp_thread first = {.id = process->pid, .phase = HP_THREAD_STOPPING};
    if (!hp_succeeded(request(&first, PTRACE_INTERRUPT, 0, 0, "stop")))
        return;
    hp_thread_release(process, &first, hp_now() + process->timeout);
    hp_hold_renew(process->timeout);
    struct timespec wait = hp_timespec(process->timeout);
    if (first.phase == HP_THREAD_GONE &&
        ppoll(&(struct pollfd){.fd = process->pidfd, .events = POLLIN}, 1, &wait, NULL) > 0)
        hp_thread_peek(process, process->pid, &(siginfo_t){0});
}

static void end_tracing(hp_process *process) {
    if (!hp_succeeded(hp_process_check(process)))
        release_ended_program(process);
    hp_hold_end();
}

hp_error *hp_thread_interrupt(hp_process *process, hp_thread *thread) {
    if (thread->phase == HP_THREAD_FREE) {
        process->end_tracing = end_tracing;
        process->wait_steps++;
        /* Without this option, a syscall stop turns into a fatal SIGTRAP when the tracer dies. */
        hp_error *error = request(thread, PTRACE_SEIZE, 0, PTRACE_O_TRACESYSGOOD, "attach to");
        process->wait_steps++;
        /* A thread that did not stop in time could not be detached. Its stop is still to come. */
        if (error && tracer_of(process, thread) == syscall(SYS_gettid)) {
            hotpatch_error_free(error);
            thread->phase = HP_THREAD_STOPPING;
            return NULL;
        }
        if (error && !has_exited(process, thread))
            return explain_refusal(process, thread, error);
        /* If the ID has passed to another process, that one must not be stopped. */
        if (!hp_succeeded(error) ||
            (syscall(SYS_tgkill, process->pid, thread->id, 0) != 0 && errno == ESRCH)) {
            mark_gone(process, thread);
            return NULL;
        }
        thread->phase = HP_THREAD_RESUMED;
    }
    if (thread->phase != HP_THREAD_RESUMED)
        return NULL;
    hp_note_sleep(process, thread);
    HP_TRY(unless_vanished(request(thread, PTRACE_INTERRUPT, 0, 0, "stop")));
    thread->phase = HP_THREAD_STOPPING;
    return NULL;
}

hp_error *hp_thread_set_registers(hp_thread *thread, const hp_registers *registers) {
    hp_registers copy = *registers;
    struct iovec vector = {&copy, HP_GENERAL_REGISTERS_SIZE};
    HP_TRY(hp_tell_kernel_of_syscall(thread, &copy));
    HP_TRY(request(thread, PTRACE_SETREGSET, NT_PRSTATUS, (uintptr_t)&vector, "set up"));
    thread->registers = copy;
    return NULL;
}

bool hp_is_syscall_stop(const siginfo_t *info) {
    return info->si_code == CLD_TRAPPED && info->si_status == (SIGTRAP | 0x80);
}

static void classify_stop(hp_thread *thread, const siginfo_t *info) {
    int signal = info->si_status & 0xff;
    bool is_event = info->si_status >> 8 == PTRACE_EVENT_STOP;
    thread->has_no_filter = false;
    thread->is_at_syscall = hp_is_syscall_stop(info);
    thread->is_job_stopped = is_event && signal != SIGTRAP;
    thread->signal = is_event || thread->is_at_syscall ? 0 : signal;
}

static hp_error *read_registers(const hp_process *process, hp_thread *thread) {
    const hp_registers before = thread->registers;
    struct iovec vector = {&thread->registers, HP_GENERAL_REGISTERS_SIZE};
    HP_TRY(request(thread, PTRACE_GETREGSET, NT_PRSTATUS, (uintptr_t)&vector, "read"));
    if (vector.iov_len != HP_GENERAL_REGISTERS_SIZE)
        return hp_refuse("thread %d runs 32-bit code", thread->id);
    return hp_recover_syscall(process, thread, &before);
}

static hp_error *note_stop(hp_process *process, hp_thread *thread, const siginfo_t *info) {
    classify_stop(thread, info);
    hp_error *error = read_registers(process, thread);
    if (error && error->errnum == ESRCH)
        return unless_vanished(error);
    thread->phase = HP_THREAD_HELD;
    HP_TRY(error);
    /* Checked at every stop, since the thread may have run a set-user-ID program meanwhile. */
    HP_TRY(hp_check_owner(process, thread->id));
    return unless_vanished(hp_hide_stop(process, thread));
}

bool hp_thread_peek(const hp_process *process, pid_t id, siginfo_t *info) {
    const int options = WEXITED | WNOHANG | __WALL;
    if (waitid(P_PID, (id_t)id, info, options | WSTOPPED | WNOWAIT) != 0)
        return false;
    /* Collecting passes the exit status on to the real parent. If the host program is that parent,
     * collecting would take the status from it. */
    if (info->si_pid && info->si_code != CLD_TRAPPED &&
        !(id == process->pid && process->is_our_child))
        waitid(P_PID, (id_t)id, &(siginfo_t){0}, options);
    return true;
}

static hp_error *peek(hp_process *process, hp_thread *thread) {
    siginfo_t info = {0};
    bool is_ours = hp_thread_peek(process, thread->id, &info);
    if (!is_ours && errno != ECHILD)
        return hp_fail_errno("cannot wait for thread %d", thread->id);
    if (info.si_pid && info.si_code == CLD_TRAPPED)
        return note_stop(process, thread, &info);
    if (info.si_pid)
        thread->exit_status = info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0)
                                                         : W_EXITCODE(0, info.si_status);
    if (!is_ours || info.si_pid)
        mark_gone(process, thread);
    return NULL;
}

/* No wait reports a main thread that exits before the others, or that an exec has replaced. An exec
 * can also lose our request to stop, so it is repeated; that fails unless we trace the new main
 * thread. */
static bool main_thread_may_stop(const hp_process *process, const hp_thread *thread) {
    return !has_exited(process, thread) &&
           (hp_succeeded(hp_process_check(process)) ||
            hp_succeeded(request(thread, PTRACE_INTERRUPT, 0, 0, "stop")));
}

static hp_error *await_stop(hp_process *process, hp_thread *thread, uint64_t deadline) {
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (uint64_t first = 0; thread->phase == HP_THREAD_STOPPING;) {
        HP_TRY(peek(process, thread));
        uint64_t now = hp_now();
        if (thread->phase != HP_THREAD_STOPPING || now >= deadline)
            break;
        /* Spin at first: a running thread stops sooner than we would wake from a sleep. */
        first = first ? first : now;
        if (thread->was_running && hp_has_own_processor(process) && now - first < 100 * HP_US)
            continue;
        hp_hold_renew(0);
        struct timespec wait = hp_timespec(hp_min(deadline - now, 2 * HP_MS));
        if (sigtimedwait(&child, NULL, &wait) > 0)
            process->took_child_signal = true;
        else if (thread->id == process->pid && !main_thread_may_stop(process, thread))
            mark_gone(process, thread);
    }
    return NULL;
}

hp_error *hp_thread_await(hp_process *process, hp_thread *thread, uint64_t deadline) {
    if (thread->phase != HP_THREAD_STOPPING)
        return NULL;
    process->wait_steps++;
    hp_error *error = await_stop(process, thread, deadline);
    process->wait_steps++;
    return error;
}

static hp_error *end_stop(hp_thread *thread, enum __ptrace_request how, hp_thread_phase next) {
    hp_error *error = request(thread, how, 0, (uintptr_t)thread->signal, "resume");
    if (error && error->errnum != ESRCH)
        return error;
    thread->phase = hp_succeeded(error) ? next : HP_THREAD_STOPPING;
    thread->signal = 0;
    return NULL;
}

hp_error *hp_thread_resume(hp_thread *thread) {
    return end_stop(thread, PTRACE_CONT, HP_THREAD_RESUMED);
}

hp_error *hp_thread_run_to_syscall(hp_thread *thread) {
    return end_stop(thread, PTRACE_SYSCALL, HP_THREAD_STOPPING);
}

void hp_thread_detach(hp_process *process, hp_thread *thread, uint64_t deadline) {
    /* A second round collects a thread that was killed while held. */
    for (int round = 0; round < 2; round++) {
        if (thread->phase == HP_THREAD_RESUMED)
            hp_ignore(hp_thread_interrupt(process, thread));
        hp_ignore(hp_thread_await(process, thread, deadline));
        if (thread->phase == HP_THREAD_HELD)
            hp_ignore(end_stop(thread, PTRACE_DETACH, HP_THREAD_FREE));
    }
}

bool hp_thread_dismiss(const hp_process *process, pid_t id) {
    siginfo_t info = {0};
    hp_thread thread = {.id = id, .phase = HP_THREAD_HELD};
    if (!hp_thread_peek(process, id, &info))
        return true;
    if (info.si_code != CLD_TRAPPED)
        return info.si_pid;
    classify_stop(&thread, &info);
    if (thread.is_at_syscall && hp_succeeded(read_registers(process, &thread)))
        hp_ignore(hp_hide_ignored_signal(process, &thread));
    hp_ignore(end_stop(&thread, PTRACE_DETACH, HP_THREAD_FREE));
    return thread.phase == HP_THREAD_FREE;
}

void hp_thread_release(hp_process *process, hp_thread *thread, uint64_t deadline) {
    hp_thread_detach(process, thread, deadline);
    hp_hold_end();
}

hp_error *hp_thread_get_signal_mask(const hp_thread *thread, uint64_t *mask) {
    return request(thread, PTRACE_GETSIGMASK, sizeof *mask, (uintptr_t)mask, "read");
}

hp_error *hp_thread_set_signal_mask(const hp_thread *thread, uint64_t mask) {
    return request(thread, PTRACE_SETSIGMASK, sizeof mask, (uintptr_t)&mask, "set up");
}

hp_error *hp_thread_get_signal_info(const hp_thread *thread, siginfo_t *info) {
    return request(thread, PTRACE_GETSIGINFO, 0, (uintptr_t)info, "read");
}

hp_dispatch hp_thread_dispatch(const hp_thread *thread) {
    /* PTRACE_GET_SYSCALL_USER_DISPATCH_CONFIG and its struct, which older headers lack. */
    const enum __ptrace_request get_configuration = 0x4211;
    struct {
        uint64_t mode, selector, offset, length;
    } configuration;
    if (ptrace(get_configuration, thread->id, sizeof configuration, &configuration) < 0)
        return HP_DISPATCH_UNKNOWN;
    /* The selector byte may let calls through just now, but any thread can change it. */
    return configuration.mode ? HP_DISPATCH_ON : HP_DISPATCH_OFF;
}

bool hp_thread_keys_allow_stubs(const hp_thread *thread) {
    uint8_t bytes[HP_MIN_PAGE];
    hp_register_note note = hp_protection_key_note();
    struct iovec vector = {bytes, hp_min(note.size, sizeof bytes)};
    if (!note.size)
        return true;
    /* A thread that has vanished fails the next step anyway, with a better message. */
    if (ptrace(PTRACE_GETREGSET, thread->id, (uintptr_t)note.type, &vector) < 0)
        return errno == ESRCH;
    return hp_keys_allow_stubs(bytes, vector.iov_len);
}

hp_fragility hp_thread_fragility(const hp_thread *thread) {
    hp_fragility found = {NULL, false};
    for (const hp_register_note *note = hp_fragile_notes(); note->size && !found.obstacle; note++) {
        uint8_t bytes[HP_MIN_PAGE];
        struct iovec vector = {bytes, hp_min(note->size, sizeof bytes)};
        if (ptrace(PTRACE_GETREGSET, thread->id, (uintptr_t)note->type, &vector) >= 0)
            found = hp_fragility_of(&thread->registers, note->type, bytes);
        else if (errno != EINVAL)
            found = (hp_fragility){"its registers cannot be read", false};
    }
    return found;
}

bool hp_thread_in_restartable_sequence(const hp_process *process, const hp_thread *thread) {
    /* PTRACE_GET_RSEQ_CONFIGURATION and the structs of rseq, which older headers lack. */
    const enum __ptrace_request get_configuration = 0x420f;
    struct {
        uint64_t address;
        uint32_t size, signature, flags, padding;
    } configuration;
    struct {
        uint64_t processors, section;
    } area;
    struct {
        uint64_t version_and_flags, start, size;
    } section;
    if (hp_syscall_number(&thread->registers) >= 0)
        return false;
    /* Before Linux 5.13 the kernel does not tell, and unknown is not safe. */
    if (ptrace(get_configuration, thread->id, sizeof configuration, &configuration) < 0)
        return true;
    return hp_read_some(process, configuration.address, &area, sizeof area) == sizeof area &&
           hp_read_some(process, area.section, &section, sizeof section) == sizeof section &&
           hp_contains(hp_span(section.start, section.size), hp_pc(&thread->registers));
}

hp_error *hp_thread_would_not_stop(const hp_process *process, const hp_thread *thread) {
    const char *cause = "it is in an uninterruptible wait, or its cgroup is frozen";
    if (hp_syscall_creates_task(hp_thread_sleeping_call(process, thread->id)))
        cause = "it waits for a vfork child to exec or exit";
    else if (hp_thread_run_state(process, thread->id) != 'D')
        cause = "it got no processor time; a longer --max-pause may help";
    return hp_fail(HOTPATCH_BUSY, "thread %d (%s) did not stop in time: %s", thread->id,
                   hp_thread_name(process, thread->id), cause);
}

hp_error *hp_thread_does_not_run(const hp_thread *thread) {
    return hp_fail(HOTPATCH_BUSY,
                   "thread %d does not run: its cgroup is frozen, or it gets no processor time",
                   thread->id);
}
