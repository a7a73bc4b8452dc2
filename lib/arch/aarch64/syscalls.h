/* The system calls that code in targets makes, by aarch64's numbers whatever the host's are. */
#pragma once

#include "arch/thread.h"

enum {
    A64_FUTEX = 98,
    A64_NANOSLEEP = 101,
    A64_CLOCK_NANOSLEEP = 115,
    A64_RESTART_SYSCALL = 128,
    A64_RT_SIGPROCMASK = 135,
    A64_RT_SIGTIMEDWAIT = 137,
    A64_RT_SIGRETURN = 139
};
