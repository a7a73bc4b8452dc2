/* The system call of a stopped thread, and what kind of call each number is. */
#include "arch/thread.h"

#include "base/kernel.h"

#include <errno.h>

#ifndef SYS_io_pgetevents
#define SYS_io_pgetevents 333
#endif

/* The kernel's own results for an interrupted call. A tracer sees them; the program never does. */
enum {
    ERESTARTSYS = 512,
    ERESTARTNOHAND = 514,
    ERESTART_RESTARTBLOCK = 516
};

enum {
    SYSCALL_INSTRUCTION_SIZE = 2
};

long hp_syscall_number(const hp_registers *registers) {
    return (int)registers->orig_rax < 0 ? -1 : (long)registers->orig_rax;
}

hp_syscall hp_current_syscall(const hp_registers *registers) {
    return (hp_syscall){hp_syscall_number(registers),
                        {registers->rdi, registers->rsi, registers->rdx, registers->r10,
                         registers->r8, registers->r9}};
}

int64_t hp_syscall_result(const hp_registers *registers) {
    return (int64_t)registers->rax;
}

void hp_load_syscall(hp_registers *registers, const hp_syscall *call) {
    registers->rax = (uint64_t)call->number;
    registers->rdi = call->arguments[0];
    registers->rsi = call->arguments[1];
    registers->rdx = call->arguments[2];
    registers->r10 = call->arguments[3];
    registers->r8 = call->arguments[4];
    registers->r9 = call->arguments[5];
}

void hp_replace_syscall(hp_registers *registers, long number) {
    registers->orig_rax = (uint64_t)number;
}

hp_syscall_fate hp_fate_of_syscall(const hp_registers *registers) {
    int64_t result = hp_syscall_result(registers);
    if (hp_syscall_number(registers) < 0)
        return HP_SYSCALL_NONE;
    if (result == -ERESTART_RESTARTBLOCK)
        return HP_SYSCALL_RESUMES;
    if (result <= -ERESTARTSYS && result >= -ERESTARTNOHAND)
        return HP_SYSCALL_RESTARTS;
    return result == -EINTR ? HP_SYSCALL_GIVES_EINTR : HP_SYSCALL_RETURNS;
}

uint64_t hp_resume_pc(const hp_registers *registers) {
    hp_syscall_fate fate = hp_fate_of_syscall(registers);
    bool steps_back = fate == HP_SYSCALL_RESTARTS || fate == HP_SYSCALL_RESUMES;
    return registers->rip - (steps_back ? SYSCALL_INSTRUCTION_SIZE : 0);
}

void hp_restart_syscall(hp_registers *registers, long number) {
    registers->orig_rax = (uint64_t)number;
    registers->rax = (uint64_t)-ERESTARTNOHAND;
}

void hp_finish_syscall(hp_registers *registers, int64_t result) {
    registers->rax = (uint64_t)result;
}

long hp_syscall_number_in_code(const uint8_t bytes[HP_SYSCALL_LEAD_IN]) {
    /* mov eax, NUMBER; syscall */
    return bytes[0] == 0xb8 && bytes[5] == 0x0f && bytes[6] == 0x05 ? (long)hp_load(bytes + 1, 4)
                                                                    : -1;
}

enum {
    REPEATABLE = 1,
    MOVES_DATA = 2,
    CREATES_TASK = 4
};

typedef struct {
    long number;
    hp_wait_kind wait;
    unsigned traits;
} known_syscall;

static const known_syscall known_syscalls[] = {
    {SYS_futex, HP_WAITS_FOR_FUTEX, 0},
    {SYS_futex_waitv, HP_WAITS_FOR_FUTEX, 0},
    {SYS_nanosleep, HP_WAITS_FOR_TIME, 0},
    {SYS_clock_nanosleep, HP_WAITS_FOR_TIME, 0},
    {SYS_restart_syscall, HP_WAIT_RESUMED, 0},

    {SYS_read, HP_WAITS_FOR_INPUT, REPEATABLE | MOVES_DATA},
    {SYS_readv, HP_WAITS_FOR_INPUT, REPEATABLE | MOVES_DATA},
    {SYS_preadv2, HP_WAITS_FOR_INPUT, REPEATABLE | MOVES_DATA},

    {SYS_poll, HP_WAITS_FOR_EVENT, 0},
    {SYS_ppoll, HP_WAITS_FOR_EVENT, 0},
    {SYS_select, HP_WAITS_FOR_EVENT, 0},
    {SYS_pselect6, HP_WAITS_FOR_EVENT, 0},
    {SYS_epoll_wait, HP_WAITS_FOR_EVENT, REPEATABLE},
    {SYS_epoll_pwait, HP_WAITS_FOR_EVENT, REPEATABLE},
    {SYS_epoll_pwait2, HP_WAITS_FOR_EVENT, REPEATABLE},
    {SYS_accept, HP_WAITS_FOR_EVENT, REPEATABLE},
    {SYS_accept4, HP_WAITS_FOR_EVENT, REPEATABLE},
    {SYS_recvfrom, HP_WAITS_FOR_EVENT, REPEATABLE | MOVES_DATA},
    {SYS_recvmsg, HP_WAITS_FOR_EVENT, REPEATABLE | MOVES_DATA},
    {SYS_recvmmsg, HP_WAITS_FOR_EVENT, REPEATABLE | MOVES_DATA},
    {SYS_pause, HP_WAITS_FOR_EVENT, 0},
    {SYS_rt_sigsuspend, HP_WAITS_FOR_EVENT, 0},
    {SYS_rt_sigtimedwait, HP_WAITS_FOR_EVENT, REPEATABLE},
    {SYS_wait4, HP_WAITS_FOR_EVENT, 0},
    {SYS_waitid, HP_WAITS_FOR_EVENT, 0},
    {SYS_msgrcv, HP_WAITS_FOR_EVENT, 0},
    {SYS_mq_timedreceive, HP_WAITS_FOR_EVENT, 0},
    {SYS_semop, HP_WAITS_FOR_EVENT, REPEATABLE},
    {SYS_semtimedop, HP_WAITS_FOR_EVENT, REPEATABLE},
    {SYS_io_getevents, HP_WAITS_FOR_EVENT, REPEATABLE | MOVES_DATA},
    {SYS_io_pgetevents, HP_WAITS_FOR_EVENT, MOVES_DATA},
    {SYS_io_uring_enter, HP_WAITS_FOR_EVENT, REPEATABLE | MOVES_DATA},

    {SYS_write, HP_NO_WAIT, REPEATABLE | MOVES_DATA},
    {SYS_writev, HP_NO_WAIT, REPEATABLE | MOVES_DATA},
    {SYS_pwritev2, HP_NO_WAIT, REPEATABLE | MOVES_DATA},
    {SYS_sendto, HP_NO_WAIT, REPEATABLE | MOVES_DATA},
    {SYS_sendmsg, HP_NO_WAIT, REPEATABLE | MOVES_DATA},
    {SYS_sendmmsg, HP_NO_WAIT, REPEATABLE | MOVES_DATA},
    {SYS_sendfile, HP_NO_WAIT, REPEATABLE | MOVES_DATA},
    {SYS_splice, HP_NO_WAIT, REPEATABLE | MOVES_DATA},
    {SYS_connect, HP_NO_WAIT, REPEATABLE},

    {SYS_vfork, HP_NO_WAIT, CREATES_TASK},
    {SYS_clone, HP_NO_WAIT, CREATES_TASK},
    {SYS_clone3, HP_NO_WAIT, CREATES_TASK},
};

static known_syscall look_up(long number) {
    for (size_t i = 0; i < HP_COUNT(known_syscalls); i++)
        if (known_syscalls[i].number == number)
            return known_syscalls[i];
    return (known_syscall){number, HP_NO_WAIT, 0};
}

hp_wait_kind hp_wait_kind_of(long number) {
    return look_up(number).wait;
}

bool hp_syscall_can_repeat(long number) {
    return look_up(number).traits & REPEATABLE;
}

bool hp_syscall_moves_data(long number) {
    return look_up(number).traits & MOVES_DATA;
}

bool hp_syscall_creates_task(long number) {
    return look_up(number).traits & CREATES_TASK;
}
