/* Kernel interfaces that are newer than the oldest headers that hotpatch compiles with (glibc 2.28
 * and Linux 4.18). System calls from 424 on have one number on every architecture. */
#pragma once

#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424
#endif
#ifndef SYS_io_uring_enter
#define SYS_io_uring_enter 426
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef SYS_openat2
#define SYS_openat2 437
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif

static inline int hp_pidfd_open(pid_t pid) {
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

static inline int hp_pidfd_send_signal(int pidfd, int signal) {
    return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

/* The values of openat2's RESOLVE_ flags. */
enum {
    HP_RESOLVE_NO_XDEV = 0x01,
    HP_RESOLVE_NO_MAGICLINKS = 0x02,
    HP_RESOLVE_NO_SYMLINKS = 0x04,
    HP_RESOLVE_IN_ROOT = 0x10
};

static inline int hp_openat2(int directory, const char *path, int flags, unsigned resolve) {
    const struct { unsigned long long flags, mode, resolve; } how = {(unsigned)flags, 0, resolve};
    return (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
}
