/* A library whose IFUNC resolver writes a line and waits for a byte, which holds up ld.so. */
#include <sys/syscall.h>

/* The C library cannot be called before ld.so has finished. */
// NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes it
static void transfer(long call, long fd, char *byte) {
#ifdef __aarch64__
    __asm__ volatile("mov x8, %0; mov x0, %1; mov x1, %2; mov x2, 1; svc 0"
                     :
                     : "r"(call), "r"(fd), "r"(byte)
                     : "x0", "x1", "x2", "x8", "memory");
#else
    __asm__ volatile("syscall" : "+a"(call) : "D"(fd), "S"(byte), "d"(1) : "rcx", "r11", "memory");
#endif
}

static long one(long x) {
    return 1;
}

static void *choose(void) {
    char byte = 10;
    transfer(SYS_write, 1, &byte);
    transfer(SYS_read, 0, &byte);
    return one;
}

long slow(long) __attribute__((ifunc("choose")));
