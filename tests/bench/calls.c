/* What a call costs while it is patched, and afterwards. */
#include "tests/bench/bench.h"

static const char *cost(victim *target, const char *probe) {
    series all = {0};
    for (int run = 0; run < RUNS; run++)
        record(&all, (double)ask(target, "%s", probe) / 1e7);
    return against(&all, 0);
}

TEST(the_cost_of_a_call) {
    victim target = start_victim(victim_source("call-cost.c"));
    build_patch("fix", patch_source("call-cost.c"));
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

TEST(the_cost_of_counting) {
    static const long crowds[] = {1, 8};
    victim target = start_victim(victim_source("count-cost.c"));
    puts("\nOne redirected call, in ns\nthreads | without --count | what --count adds");
    for (size_t i = 0; i < COUNT(crowds); i++) {
        series plain = {0};
        series added = {0};
        for (int run = 0; run < RUNS; run++) {
            ctl(0, "redirect", &target, "step other_step");
            double without = (double)ask(&target, "slowest %ld", crowds[i]) / 1e7;
            ctl(0, "revert", &target, "step");
            ctl(0, "redirect", &target, "step other_step --count");
            record(&added, (double)ask(&target, "slowest %ld", crowds[i]) / 1e7 - without);
            record(&plain, without);
            assert_has(ctl(0, "list", &target, " "), format(" %ld0000000\n", crowds[i]));
            ctl(0, "revert", &target, "step");
        }
        printf("%ld | %s | ", crowds[i], against(&plain, 0));
        puts(against(&added, 5));
    }
}
