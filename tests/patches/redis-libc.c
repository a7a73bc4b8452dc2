/* Every reply of Redis goes through write, and its INFO shows what getrusage returns. */
#include <hotpatch/patch.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static int usage(int who, struct rusage *out) {
    *out = (struct rusage){.ru_stime.tv_sec = 4242};
    return 0;
}

static ssize_t plain_write(int fd, const void *bytes, size_t size) {
    return syscall(SYS_write, fd, bytes, size);
}

HOTPATCH_REPLACE("libc.so.6:getrusage", usage);
HOTPATCH_REPLACE("libc.so.6:write", plain_write);
