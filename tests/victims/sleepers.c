/* Blocks in the calls that a mere stop ends with EINTR, and in some that the kernel restarts. */
#include "harness.h"

#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#ifdef __aarch64__
ASSEMBLY(f, "nop; mov x0, #1; ret"); /* a no-op can be replaced while threads run */
#else
ASSEMBLY(f, "mov eax, 1; ret");
#endif

PROBE(f) {
    return f(0);
}

static struct timespec long_time = {1000, 0};

static int timed_socket(int option) {
    int ends[2];
    static char filler[1 << 16];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, option, &(struct timeval){1000, 0}, sizeof(struct timeval));
    while (option == SO_SNDTIMEO && send(ends[0], filler, sizeof filler, MSG_DONTWAIT) > 0) {
    }
    return ends[0];
}

static long wait_for_semaphore(void) {
    int set = semget(IPC_PRIVATE, 1, 0600);
    long result = semop(set, &(struct sembuf){0, -1, 0}, 1);
    int error = errno;
    semctl(set, 0, IPC_RMID);
    errno = error;
    return result;
}

static long block_in(long which) {
    static char buffer[256];
    static struct io_uring_params ring;
    aio_context_t context = 0;
    sigset_t never;
    sigemptyset(&never);
    sigaddset(&never, SIGUSR2);
    switch (which) {
    case 0:
        return epoll_wait(epoll_create1(0), (struct epoll_event *)buffer, 1, -1);
    case 1:
        return epoll_pwait(epoll_create1(0), (struct epoll_event *)buffer, 1, 1000000, &never);
    case 2:
        return sigtimedwait(&never, NULL, &long_time);
    case 3:
        return wait_for_semaphore();
    case 4:
        return syscall(SYS_io_setup, 1, &context) != 0
                   ? -1
                   : syscall(SYS_io_getevents, context, 1, 1, buffer, NULL);
    case 5:
        return syscall(SYS_io_uring_enter, syscall(SYS_io_uring_setup, 1, &ring), 0, 1,
                       IORING_ENTER_GETEVENTS, NULL, 0);
    case 6:
        return recv(timed_socket(SO_RCVTIMEO), buffer, 1, 0);
    case 7:
        return read(timed_socket(SO_RCVTIMEO), buffer, 1);
    case 8:
        return send(timed_socket(SO_SNDTIMEO), buffer, 1, 0);
    case 9:
        return nanosleep(&long_time, NULL);
    case 10:
        return poll(NULL, 0, 1000000);
    case 11:
        return sigsuspend(&never);
    case 12:
        return syscall(SYS_futex, buffer, FUTEX_WAIT_PRIVATE, 0, &long_time);
    case 13:
        return preadv2(timed_socket(SO_RCVTIMEO), &(struct iovec){buffer, 1}, 1, -1, 0);
    case 14:
        return pwritev2(timed_socket(SO_SNDTIMEO), &(struct iovec){buffer, 1}, 1, -1, 0);
    default:
        return pause();
    }
}

PROBE(doze) {
    harness_arrive();
    return nanosleep(&long_time, NULL);
}

static volatile sig_atomic_t was_signalled;

static void note_signal(int signal) {
    was_signalled = signal;
}

/* On the main thread, so that it is the one borrowed. Its second answer is EINTR if a real signal
 * ended the call with the mask intact, and otherwise 1000 more than errno. */
PROBE(block) {
    sigset_t mask;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note_signal}, NULL);
    puts("");
    fflush(stdout);
    int error = block_in(x) < 0 ? errno : 0;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    return was_signalled && sigisemptyset(&mask) ? error : 1000 + error;
}
