/* Spends nearly all its time in a restartable sequence. When the kernel interrupts the sequence, it
 * clears the thread's pointer to it and jumps to the abort handler. A thread that a tracer moves
 * out and back in misses that jump, and sees the cleared pointer. */
#include "harness.h"

#include <sys/rseq.h>

#ifdef __aarch64__
ASSEMBLY(f, "nop; mov x0, #1; ret"); /* a no-op can be replaced while threads run */
#else
ASSEMBLY(f, "mov eax, 1; ret");
#endif

PROBE(f) {
    return f(0);
}

#ifdef __aarch64__
ASSEMBLY(sequence, "adrp x1, 3f; add x1, x1, :lo12:3f; str x1, [x0, #8];"
                   "1: mov x2, #3000; 5: ldr x1, [x0, #8]; cbz x1, 6f; subs x2, x2, #1; b.ne 5b;"
                   "2: mov x0, #0; ret;"
                   "6: mov x0, #1; ret;"
                   ".inst 0xd428bc00; 4: mov x0, #0; ret;"
                   ".pushsection .data; .p2align 5; 3: .long 0, 0; .quad 1b, 2b - 1b, 4b;"
                   ".popsection");
#else
ASSEMBLY(sequence, "lea rax, [rip + 3f]; mov [rdi + 8], rax;"
                   "1: mov ecx, 3000; 5: cmp qword ptr [rdi + 8], 0; je 6f; loop 5b;"
                   "2: xor eax, eax; ret;"
                   "6: mov eax, 1; ret;"
                   ".long 0x53053053; 4: xor eax, eax; ret;"
                   ".pushsection .data; .p2align 5; 3: .long 0, 0; .quad 1b, 2b - 1b, 4b;"
                   ".popsection");
#endif

PROBE(registered) {
    return __rseq_size > 0;
}

PROBE(sequence) {
    if (sequence((long)__builtin_thread_pointer() + __rseq_offset))
        abort();
    return 0;
}
