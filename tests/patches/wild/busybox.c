/* The program has no symbols, so the test defines each AT_NAME as an address that it has found. */
#include "kinds.h"

#include <sys/syscall.h>
#include <unistd.h>

static unsigned set_mask(unsigned mask) {
    return (unsigned)syscall(SYS_umask, mask);
}

#ifdef AT_umask
PATCH(AT_umask, set_mask, unsigned, (unsigned mask), (mask));
HOTPATCH_BIND(syscall, AT_syscall);
HOTPATCH_BIND(malloc, AT_malloc);
HOTPATCH_BIND(free, AT_free);
#endif
