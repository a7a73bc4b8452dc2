/* memcached is stripped and exports no function. Each reply goes through this one of libc. */
#include "kinds.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static ssize_t send_message(int fd, const struct msghdr *message, int flags) {
    return syscall(SYS_sendmsg, fd, message, flags);
}

PATCH("libc.so.6:sendmsg", send_message, ssize_t, (int fd, const struct msghdr *message, int flags),
      (fd, message, flags));
