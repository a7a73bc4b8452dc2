/* What kind of call each of the host's system calls is. */
#include "arch/thread.h"

#include "base/kernel.h"

#include <errno.h>

#if !defined(SYS_io_pgetevents) && defined(__x86_64__)
#define SYS_io_pgetevents 333
#elif !defined(SYS_io_pgetevents)
#define SYS_io_pgetevents 292
#endif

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

    {SYS_ppoll, HP_WAITS_FOR_EVENT, 0},
    {SYS_pselect6, HP_WAITS_FOR_EVENT, 0},
    {SYS_epoll_pwait, HP_WAITS_FOR_EVENT, REPEATABLE},
    {SYS_epoll_pwait2, HP_WAITS_FOR_EVENT, REPEATABLE},
    {SYS_accept, HP_WAITS_FOR_EVENT, REPEATABLE},
    {SYS_accept4, HP_WAITS_FOR_EVENT, REPEATABLE},
    {SYS_recvfrom, HP_WAITS_FOR_EVENT, REPEATABLE | MOVES_DATA},
    {SYS_recvmsg, HP_WAITS_FOR_EVENT, REPEATABLE | MOVES_DATA},
    {SYS_recvmmsg, HP_WAITS_FOR_EVENT, REPEATABLE | MOVES_DATA},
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

    {SYS_clone, HP_NO_WAIT, CREATES_TASK},
    {SYS_clone3, HP_NO_WAIT, CREATES_TASK},

#ifdef SYS_poll /* newer architectures lack these */
    {SYS_poll, HP_WAITS_FOR_EVENT, 0},
    {SYS_select, HP_WAITS_FOR_EVENT, 0},
    {SYS_epoll_wait, HP_WAITS_FOR_EVENT, REPEATABLE},
    {SYS_pause, HP_WAITS_FOR_EVENT, 0},
    {SYS_vfork, HP_NO_WAIT, CREATES_TASK},
#endif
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

hp_syscall_fate hp_fate_of_result(int64_t result) {
    if (result == -HP_ERESTART_RESTARTBLOCK)
        return HP_SYSCALL_RESUMES;
    if (result <= -HP_ERESTARTSYS && result >= -HP_ERESTARTNOHAND)
        return HP_SYSCALL_RESTARTS;
    return result == -EINTR ? HP_SYSCALL_GIVES_EINTR : HP_SYSCALL_RETURNS;
}
