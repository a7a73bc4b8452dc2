/* What a call costs while it is patched, and afterwards. */
#include "tests/bench/bench.h"

static const char caller[] = "#include <time.h>\n" SOURCE(
    ASSEMBLY(plain, "lea rax, [rdi + 1]; ret");
    ASSEMBLY(by_jump, ".byte 0xe9; .long plain - . - 4"); NOINLINE static long kept(long x) {
        __asm__("");
        return x + 1;
    } static long nanoseconds(void) {
        struct timespec time;
        clock_gettime(CLOCK_MONOTONIC, &time);
        return time.tv_sec * 1000000000 + time.tv_nsec;
    } ASSEMBLY(patched, "lea rax, [rdi + 1]; nop; ret");
    NOINLINE static long run(long (*function)(long)) {
        long start = nanoseconds();
        for (long i = 0; i < 10000000;)
            i = function(i);
        return nanoseconds() - start;
    } PROBE(patched) { return run(patched); } PROBE(by_jump) { return run(by_jump); }
    /* gcc keeps this loop's bound in a register that `kept` leaves alone. */
    NOINLINE static void count_to(long end) {
        for (long i = 0; i < end;)
            i = kept(i);
    } PROBE(kept) {
        long start = nanoseconds();
        count_to(10000000 + x);
        return nanoseconds() - start;
    });

static const char *cost(victim *target, const char *probe) {
    series all = {0};
    for (int run = 0; run < RUNS; run++)
        record(&all, (double)ask(target, "%s", probe) / 1e7);
    return against(&all, 0);
}

TEST(the_cost_of_a_call) {
    victim target = start_victim(caller);
    build_patch("fix",
                SOURCE(
                    static long next(long x) { return x + 1; } static long clobbering(long x) {
                        __asm__ volatile("xor %%ecx, %%ecx; xor %%edx, %%edx; xor %%esi, %%esi" ::
                                             : "rcx", "rdx", "rsi");
                        return x + 1;
                    } HOTPATCH_REPLACE("patched", next);
                    HOTPATCH_REPLACE("kept", clobbering);));
    puts("\nOne call, in ns\nfunction | before | patched | reverted | with a jump compiled in");
    const char *before[] = {cost(&target, "patched"), cost(&target, "kept")};
    const char *sites = ctl(0, "apply", &target, "fix.o");
    assert_has(sites, "jmp next [fix]");
    assert_lacks(sites, "jmp clobbering");
    const char *patched[] = {cost(&target, "patched"), cost(&target, "kept")};
    ctl(0, "revert", &target, "fix");
    assert_pristine(target.pid);
    printf("plain | %s | %s | %s | ", before[0], patched[0], cost(&target, "patched"));
    printf("%s\n", cost(&target, "by_jump"));
    printf("registers preserved | %s | %s | %s |\n", before[1], patched[1], cost(&target, "kept"));
}
