/* How time and memory grow with ten times the work, and what the daemon uses at rest. */
#include "tests/bench/bench.h"

typedef struct {
    const char *what;
    size_t sites, symbols;
    long threads, depth, mappings;
} workload;

static const workload workloads[] = {
    {"1,000 sites", 1000, 0, 1, 20, 0},
    {"10,000 sites", 10000, 0, 1, 20, 0},
    {"58,000 symbols", 1, 58000, 1, 20, 0},
    {"580,000 symbols", 1, 580000, 1, 20, 0},
    {"64 threads, 2,000 frames deep", 1, 0, 64, 2000, 0},
    {"64 threads, 20,000 frames deep", 1, 0, 64, 20000, 0},
    {"6,000 mappings", 1, 0, 1, 20, 6000},
    {"60,000 mappings", 1, 0, 1, 20, 60000},
};

/* The daemon is a private one, so that its worker's peak counts as the command's. */
TEST_EACH(time_and_memory_by_size, workloads) {
    const workload *size = &workloads[_i];
    series time = {0}, memory = {0};
    REQUIRE(access(PROTO_DEFAULT_SOCKET, F_OK) != 0, "the machine's own daemon would answer");
    unsetenv("HOTPATCH_SOCKET");
    shell(0,
          "awk 'BEGIN { for (i = 0; i < %zu; i++) print \".globl s\" i \"; .type s\" i \", "
          "@function; s\" i \": push %%rbx; pop %%rbx; nop; ret; .size s\" i \", 4\" }' >symbols.s",
          size->symbols);
    build_victim("gcc -O2 -g -Wa,--noexecstack",
                 format("%s%s", victim_source("stall.c"), many_functions(size->sites)),
                 "symbols.s");
    build_patch_with("fix", "gcc -O1 -fPIC -DRUN=0", many_replacements(size->sites));
    for (int run = 0; run < RUNS; run++) {
        victim target = start_stalling(size->threads, size->depth, size->mappings);
        outcome applied = timed("hotpatchctl apply %d fix.o", target.pid);
        record(&time, applied.time);
        record(&memory, applied.peak_megabytes);
        assert_has(ctl(0, "verify", &target, " "), format("intact (%zu site", size->sites));
        stop(&target);
    }
    printf("%s%s | %s | %s\n", _i ? "" : "\nThe whole apply, by size\njob | ms | peak MB\n",
           size->what, against(&time, 0), against(&memory, 0));
}

static long status_number(pid_t pid, const char *key) {
    return strtol(strstr(proc_file(pid, "status"), key) + strlen(key), NULL, 10);
}

TEST(the_idle_daemon) {
    child daemon = start_daemon();
    victim target = start_victim(SOURCE(OPAQUE long f(long x) { return 1; }));
    ctl(0, "set", &target, "f 'return 2'");
    sleep(5);
    long wakes = -status_number(daemon.pid, "\nvoluntary_ctxt_switches:");
    sleep(10);
    wakes += status_number(daemon.pid, "\nvoluntary_ctxt_switches:");
    printf("\nThe daemon at rest after a change: %.1f MB resident, %ld wakes in 10 s\n",
           (double)status_number(daemon.pid, "VmRSS:") * 1024 / 1e6, wakes);
}
