#include "trace/waits.h"

#include "base/debug.h"
#include "base/kernel.h"
#include "trace/rewinding.h"
#include "trace/seccomp.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

/* A call that one of our stops interrupted, and of which a later stop shows too little. */
typedef struct {
    pid_t thread;
    uint64_t pc, sp;
    hp_syscall call;
} resumed_call;

struct hp_resumed_calls {
    HP_VECTOR(resumed_call) list;
};

static hp_error *remember_call(hp_process *process, const hp_thread *thread) {
    const hp_registers *registers = &thread->registers;
    if (!process->resumed_calls)
        HP_NEW(process->arena, process->resumed_calls, 1);
    HP_PUSH(process->arena, &process->resumed_calls->list,
            (resumed_call){thread->id, hp_resume_pc(registers), hp_sp(registers),
                           hp_current_syscall(registers)});
    return NULL;
}

long hp_remembered_syscall(const hp_process *process, const hp_thread *thread) {
    const hp_registers *registers = &thread->registers;
    hp_syscall now = hp_current_syscall(registers);
    for (size_t i = process->resumed_calls ? process->resumed_calls->list.count : 0; i-- > 0;) {
        const resumed_call *earlier = &process->resumed_calls->list.items[i];
        if (earlier->thread == thread->id && earlier->pc == hp_resume_pc(registers) &&
            earlier->sp == hp_sp(registers) &&
            memcmp(earlier->call.arguments, now.arguments, sizeof now.arguments) == 0)
            return earlier->call.number;
    }
    return -1;
}

long hp_original_syscall(const hp_process *process, const hp_thread *thread) {
    const hp_registers *registers = &thread->registers;
    long known = hp_syscall_number(registers);
    if (known != SYS_restart_syscall || (known = hp_remembered_syscall(process, thread)) >= 0)
        return known;
    uint8_t code[HP_SYSCALL_LEAD_IN] = {0};
    hp_read_some(process, hp_resume_pc(registers) + HP_SYSCALL_SIZE - sizeof code, code,
                 sizeof code);
    long number = hp_syscall_number_in_code(code);
    hp_wait_kind kind = hp_wait_kind_of(number);
    return kind == HP_NO_WAIT || kind == HP_WAIT_RESUMED ? -1 : number;
}

/* When a stop interrupts recvmmsg after its first message, the call returns what it has. The kernel
 * also leaves the interruption on the socket as a pending error, so that the program's next call
 * would fail with EINTR or even errno 512. Reading SO_ERROR clears that. */
static void clear_pending_socket_error(const hp_process *process, const hp_thread *thread) {
    hp_syscall call = hp_current_syscall(&thread->registers);
    int64_t received = hp_syscall_result(&thread->registers);
    if (received <= 0 || received >= (uint32_t)call.arguments[2] ||
        call.arguments[3] & (MSG_DONTWAIT | MSG_WAITFORONE))
        return;
    int copy = (int)syscall(SYS_pidfd_getfd, process->pidfd, (int)call.arguments[0], 0);
    if (copy < 0)
        return;
    int error = 0;
    if (!(fcntl(copy, F_GETFL) & O_NONBLOCK) &&
        getsockopt(copy, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) == 0 && error)
        hp_debug("the stop cut thread %d's recvmmsg short; cleared error %d from its socket",
                 thread->id, error);
    close(copy);
}

bool hp_is_stop_signal(int signal) {
    return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

static hp_error *restart(const hp_process *process, hp_thread *thread) {
#if HP_KERNEL_REWINDS
    if (!thread->is_at_syscall) {
        thread->was_restarted = true;
        return hp_reenter_syscall(process, thread, HP_TO_RESTART);
    }
#endif
    (void)process;
    hp_registers registers = thread->registers;
    hp_restart_syscall(&registers, hp_syscall_number(&registers));
    thread->was_restarted = true;
    return hp_thread_set_registers(thread, &registers);
}

hp_error *hp_hide_stop(hp_process *process, hp_thread *thread) {
    const hp_syscall resume = {.number = SYS_restart_syscall};
    long call = hp_syscall_number(&thread->registers);
#if HP_KERNEL_REWINDS
    if (thread->reentry.stage)
        return hp_continue_reentry(process, thread);
#endif
    /* What job control does to a call is not our doing, and the program has to expect it. */
    if (thread->is_job_stopped || thread->is_at_syscall || hp_is_stop_signal(thread->signal))
        return NULL;
    switch (hp_fate_of_syscall(&thread->registers)) {
    case HP_SYSCALL_GIVES_EINTR:
        if (HP_KERNEL_REWINDS && hp_syscall_can_repeat(call))
            HP_TRY(remember_call(process, thread));
        return hp_syscall_can_repeat(call) ? restart(process, thread) : NULL;
    case HP_SYSCALL_RESUMES:
        /* A seccomp filter may kill for restart_syscall, which the program never makes itself. */
        if (!hp_succeeded(hp_seccomp_allows(process, thread, &resume, 1)))
            return restart(process, thread);
        return call == SYS_restart_syscall ? NULL : remember_call(process, thread);
    case HP_SYSCALL_RETURNS:
        if (call == SYS_recvmmsg)
            clear_pending_socket_error(process, thread);
        return NULL;
    default:
        return NULL;
    }
}

hp_error *hp_hide_ignored_signal(const hp_process *process, hp_thread *thread) {
    long call = hp_syscall_number(&thread->registers);
    hp_syscall_fate fate = hp_fate_of_syscall(&thread->registers);
    if (fate == HP_SYSCALL_RETURNS && call == SYS_recvmmsg)
        clear_pending_socket_error(process, thread);
    /* If the first stop did not make the call a restart_syscall, a filter forbids that. */
    bool must_restart = fate == HP_SYSCALL_RESUMES
                            ? call != SYS_restart_syscall
                            : fate == HP_SYSCALL_GIVES_EINTR && hp_syscall_can_repeat(call);
    return must_restart ? restart(process, thread) : NULL;
}
