/* A library whose IFUNC resolver writes a line and waits for a byte, which holds up ld.so. */

static long one(long x) {
    return 1;
}

static void *choose(void) {
    char byte = 10;
    for (long call = 1, result; call >= 0; call--)
        __asm__ volatile("syscall"
                         : "=a"(result)
                         : "a"(call), "D"(call), "S"(&byte), "d"(1)
                         : "rcx", "r11", "memory");
    return one;
}

long slow(long) __attribute__((ifunc("choose")));
