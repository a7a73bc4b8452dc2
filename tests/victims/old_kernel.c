/* Preloaded into the daemon, it stands for a kernel before 6.15 and a parent that is always first
 * to collect an exit status. It also confines the tracepoint to the test and its later children. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

enum {
    PIDFD_IOCTLS = 0xFF
};

int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (_IOC_TYPE(request) != PIDFD_IOCTLS)
        return NEXT(ioctl)(fd, request, argument);
    errno = ENOTTY;
    return -1;
}

ssize_t read(int fd, void *buf, size_t nbytes) {
    ssize_t size = NEXT(read)(fd, buf, nbytes);
    char *zombie = size > 0 && size < 1024 ? memmem(buf, (size_t)size, ") Z ", 4) : NULL;
    if (zombie)
        zombie[2] = 'X';
    return size;
}

long syscall(long sysno, ...) {
    void *words[6];
    va_list arguments;
    va_start(arguments, sysno);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, void *);
    va_end(arguments);
    struct perf_event_attr *wanted = words[0];
    if (sysno == SYS_perf_event_open && wanted->type == PERF_TYPE_TRACEPOINT) {
        wanted->inherit = 1;
        return NEXT(syscall)(sysno, wanted, 1, words[2], words[3], words[4]);
    }
    return NEXT(syscall)(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);
}
