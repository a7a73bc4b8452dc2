/* The figures of docs/operations.md, for `make measure-exposure`. Nothing asserts on a time. */
#include "base/clock.h"
#include "tests/integration/isolated.h"
#include "tests/integration/pinned.h"

#include <signal.h>

#define WITHOUT_EVENTS "setpriv --bounding-set -sys_admin,-perfmon "

enum {
    CROWD = 200,
    MAX_SAMPLES = 100
};

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(const char *title, const char *prefix, const char *probe, size_t count) {
    double times[MAX_SAMPLES];
    uint64_t seed = 1;
    for (size_t i = 0; i < count; i++) {
        usleep(150000 + (useconds_t)(next_random(&seed) % (*prefix ? 2000000 : 1000)));
        uint64_t start = hp_now();
        victim target = run_victim(format("%s ./victim", prefix));
        if (strcmp(probe, "load") == 0) {
            tell(&target, "own");
            usleep(150000);
            start = hp_now();
        }
        times[i] = (double)((uint64_t)ask(&target, "%s", probe) - start) / 1e6;
        ck_assert_int_eq(finish(&target, NULL), 0);
    }
    qsort(times, count, sizeof *times, compare_times);
    printf("%s: median %.1f ms, longest %.1f ms, of %zu\n", title, times[count / 2],
           times[count - 1], count);
}

static double milliseconds_of(const char *command) {
    uint64_t start = hp_now();
    shell(0, "%s", command);
    return (double)(hp_now() - start) / 1e6;
}

LONG_TEST(how_long_a_process_runs_unpatched) {
    REQUIRE_ROOT();
    const char *churn = "for i in $(seq 1000); do sleep 0.005; done";
    child daemon = start_isolated_daemon();
    build_pinned_library();
    shell(0, "mv fix.o library.o");
    build_pinned_pair(victim_source("awaiting_patch.c"));
    double alone = milliseconds_of(churn);
    shell(0, "hotpatchctl install fix.o && hotpatchctl install library.o");
    printf("1,000 commands of 5 ms: %.0f ms with an empty store, %.0f ms with patches\n", alone,
           milliseconds_of(churn));
    sleep(2);
    measure("new process", "", "own", MAX_SAMPLES);
    measure("dlopen", "", "load", MAX_SAMPLES / 2);
    stop_daemon(&daemon, SIGTERM);
    daemon = start_daemon_as(WITHOUT_EVENTS "hotpatchd");
    measure("new process, without events", WITHOUT_EVENTS, "own", MAX_SAMPLES / 10);
    shell(0, "hotpatchctl uninstall fix && hotpatchctl uninstall library");
    stop_daemon(&daemon, SIGTERM);
    start_isolated_daemon();
    for (int i = 0; i < CROWD; i++)
        run_victim("./victim");
    printf("%d processes: install %.0f ms", CROWD, milliseconds_of("hotpatchctl install fix.o"));
    printf(", status %.0f ms", milliseconds_of("hotpatchctl status"));
    printf(", uninstall %.0f ms\n", milliseconds_of("hotpatchctl uninstall fix"));
    fflush(stdout);
}
