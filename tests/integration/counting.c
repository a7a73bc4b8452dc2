/* --count, and where its counts are shown. */
#include "tests/integration/isolated.h"
#include "tests/integration/pinned.h"

static json_int_t calls_of(const victim *target, size_t patch, size_t site) {
    json_t *calls = json_at(ctl_json(0, "list", target, " "),
                            format("processes.0.patches.%zu.sites.%zu.calls", patch, site));
    return calls ? json_integer_value(calls) : -1;
}

TEST(every_call_of_many_threads_is_counted) {
    victim target = start_victim(victim_source("looked_at.c"));
    build_patch("fix",
                "static long fixed(long x) { return x + 2; } HOTPATCH_REPLACE(\"f\", fixed);");
    assert_has(ctl(0, "apply", &target, "fix.o"), " fixed [fix]");
    ck_assert_int_eq(calls_of(&target, 0, 0), -1);
    assert_has(ctl(0, "apply", &target, "fix.o --count"), "fix counts no calls");
    ctl(0, "revert", &target, "fix");
    for (int round = 0; round < 2; round++) {
        ctl(0, "apply", &target, "fix.o --count");
        ck_assert_int_eq(calls_of(&target, 0, 0), 0);
        assert_answer(&target, "f 5", 7);
        tell(&target, "crowd 200000");
        ck_assert_int_eq(calls_of(&target, 0, 0), 1600001);
        assert_has(ctl(0, "list", &target, " "), " 1600001");
        assert_has(ctl(0, "list", &target, "--prometheus"),
                   format("\",pid=\"%d\"} 1600001\n", target.pid));
        ctl(0, "verify", &target, "fix");
        ctl(0, "revert", &target, "fix");
    }
    assert_pristine(target.pid);
}

TEST(each_kind_of_call_site_has_a_count_of_its_own) {
    victim target = start_victim(victim_source("looked_at.c"));
    assert_has(ctl(0, "set", &target, "--count %s g %s nop %s g getppid@got f g 'return 9' most 1",
                   find_site(&target, "check", "call", " f\n"),
                   find_site(&target, "check", "call", "note"),
                   find_site(&target, "pass_on", "jump", "sysconf")),
               "nothing is counted at most");
    assert_answer(&target, "check 1", 45);
    for (int i = 0; i < 2; i++)
        tell(&target, "check 100");
    for (int i = 0; i < 3; i++)
        assert_answer(&target, "pass_on", 9);
    for (int i = 0; i < 5; i++)
        tell(&target, "parent");
    static const json_int_t expected[] = {1, 2, 3, 5, 4};
    for (size_t i = 0; i < COUNT(expected); i++)
        ck_assert_int_eq(calls_of(&target, 0, i), expected[i]);
    assert_has(shell(0, "hotpatchctl list %d | tr -s ' '", target.pid), "\n getppid@got f 5\n");
    ctl(0, "revert", &target, "--all-patches");
    assert_answer(&target, "check 100", 300);
    assert_pristine(target.pid);
}

TEST(counted_patches_come_and_go_under_running_threads) {
    victim target = start_victim(victim_source("looked_at.c"));
    build_patch("fix",
                "static long (*old)(long); static long wrap(long x) { return old(x) + 10; }\n"
                "HOTPATCH_WRAP(\"f\", wrap, old);");
    tell(&target, "spin f 3 1");
    for (int round = 0; round < 4; round++) {
        ctl(0, "apply", &target, "fix.o --count");
        assert_fresh(&target, "12");
        ck_assert_int_ge(calls_of(&target, 0, 0), 3);
        ctl(0, "revert", &target, "fix");
        assert_fresh(&target, "2");
    }
}

TEST(status_gives_the_calls_of_an_installed_patch_in_each_process) {
    REQUIRE_ROOT();
    start_isolated_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    victim first = run_victim("./victim");
    shell(0, "hotpatchctl install fix.o --count");
    victim later = run_victim("./victim");
    await_state(later.pid, "patched");
    assert_answer(&first, "f", 2);
    assert_answer(&later, "f", 2);
    assert_answer(&later, "f", 2);
    const char *metrics = shell(0, "hotpatchctl status --prometheus");
    assert_has(metrics, "\nhotpatch_calls_total{patch=\"fix\",place=\"f\",");
    assert_has(metrics, format("pid=\"%d\"} 1\n", first.pid));
    assert_has(metrics, format("pid=\"%d\"} 2\n", later.pid));
}

TEST(a_java_patch_cannot_count) {
    victim target = start_victim(victim_source("looked_at.c"));
    assert_has(ctl(3, "set", &target, "java:Shop.price 'return 1' --count"), "for native code");
}
