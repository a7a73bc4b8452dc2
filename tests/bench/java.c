/* What a Java patch that waits for its class costs all the other classes. */
#include "tests/bench/bench.h"

enum {
    PAIRS = 3 * RUNS
};

TEST(loading_java_classes_while_a_patch_waits) {
    series without = {0};
    series with = {0};
    series ratios = {0};
    start_daemon();
    shell(0, "javac -d . %s/tests/victims/Loading.java", source_directory);
    victim jvm = run_victim("java -XX:-UsePerfData -XX:+UseSerialGC Loading");
    for (int run = 0; run < RUNS; run++)
        tell(&jvm, "load");
    /* Without a patch the agent asks for no events, so one JVM serves for both. */
    for (int run = 0; run < PAIRS; run++) {
        double plain = (double)ask(&jvm, "load") / 1e3;
        assert_has(ctl(0, "set", &jvm, "'java:*.JndiLookup.lookup' 'return null' --name waiting"),
                   "when it is loaded");
        double waiting = (double)ask(&jvm, "load") / 1e3;
        ctl(0, "revert", &jvm, "waiting");
        record(&without, plain);
        record(&with, waiting);
        record(&ratios, 100 * (waiting / plain - 1));
    }
    printf("\nLoading %ld Java classes, in ms\nno patch | a patch waits | slower by, in %%\n",
           ask(&jvm, "count"));
    printf("%s | %s | %s\n", against(&without, 0), against(&with, 0), against(&ratios, 5));
    ck_assert_int_eq(finish(&jvm, NULL), 0);
}
