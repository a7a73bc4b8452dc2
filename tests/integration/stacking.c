/* Several patches in one process. */
#include "tests/support/product.h"

#define PROGRAM victim_source("three_functions.c")

static const char *const orders[] = {"123", "132", "213", "231", "312", "321"};

TEST_EACH(wrappers_stack_and_revert_in_any_order, orders) {
    victim target = start_victim(PROGRAM);
    const char *mode = _i % 2 ? "--immediate" : "";
    char expected[] = "9123";
    tell(&target, "spin f 2");
    for (int digit = 1; digit <= 3; digit++) {
        build_patch(
            format("p%d", digit),
            format("static long (*old)(long); static long more(long x) { return old(x) * 10 + %d; }"
                   "HOTPATCH_WRAP(\"f\", more, old);",
                   digit));
        ctl(0, "apply", &target, "p%d.o %s", digit, mode);
    }
    assert_fresh(&target, expected);
    for (const char *digit = orders[_i]; *digit; digit++) {
        char *at = strchr(expected, *digit);
        memmove(at, at + 1, strlen(at));
        ctl(0, "revert", &target, "p%c %s", *digit, mode);
        ctl(0, "verify", &target, " ");
        assert_fresh(&target, expected);
    }
    assert_pristine(target.pid);
    /* Applied again, they stack in the new order. */
    for (const char *digit = orders[_i]; *digit; digit++)
        ctl(0, "apply", &target, "p%c.o %s", *digit, mode);
    assert_fresh(&target, format("9%s", orders[_i]));
}

static void build_constant(const char *name, int value, const char *functions) {
    const char *source = format("static long fixed(long x) { return %d; }", value);
    for (; *functions; functions++)
        source = format("%s HOTPATCH_REPLACE(\"%c\", fixed);", source, *functions);
    build_patch(name, source);
}

TEST(the_newest_patch_shows_and_the_one_beneath_returns) {
    victim target = start_victim(PROGRAM);
    build_constant("a", 1, "fg");
    build_constant("b", 2, "gh");
    ctl(0, "apply", &target, "a.o");
    ctl(0, "apply", &target, "b.o");
    assert_answer(&target, "all", 122);
    ctl(0, "revert", &target, "b");
    assert_answer(&target, "all", 119);
    ctl(0, "apply", &target, "b.o");
    ctl(0, "revert", &target, "a");
    assert_answer(&target, "all", 922);
}

TEST(a_call_from_one_patch_reaches_the_newest_version) {
    victim target = start_victim(PROGRAM);
    build_patch("a", patch_source("f_calls_g.c"));
    build_constant("b", 2, "g");
    ctl(0, "apply", &target, "a.o");
    ctl(0, "apply", &target, "b.o");
    assert_answer(&target, "f", 102);
}

TEST(a_patch_that_calls_its_own_replacement_is_not_covered_silently) {
    victim target = start_victim(PROGRAM);
    build_patch("a", patch_source("f_calls_own_g.c"));
    build_constant("b", 2, "g");
    ctl(0, "apply", &target, "a.o");
    assert_has(ctl(3, "apply", &target, "b.o"), "g [a], called directly from fixed+0x");
    assert_answer(&target, "all", 10119);
    build_constant("both", 2, "fg");
    ctl(0, "apply", &target, "both.o");
    assert_answer(&target, "all", 229);
}

static const char *const modes[] = {"", "--immediate"};

TEST_EACH(replace_swaps_all_patches_with_no_moment_unpatched, modes) {
    victim target = start_victim(PROGRAM);
    build_constant("a", 1, "f");
    build_constant("b", 1, "g");
    build_constant("all", 2, "fh");
    ctl(0, "apply", &target, "a.o");
    tell(&target, "spin f 3");
    for (int round = 0; round < 15; round++) {
        ctl(0, "apply", &target, "b.o");
        ctl(0, "apply", &target, "all.o --replace %s", modes[_i]);
        assert_answer(&target, "all", 292);
        ck_assert_uint_eq(
            json_array_size(json_at(ctl_json(0, "verify", &target, " "), "processes.0.patches")),
            1);
        ctl(0, "apply", &target, "a.o --replace %s", modes[_i]);
        assert_answer(&target, "all", 199);
    }
    ck_assert_str_eq(tell(&target, "seen"), "1 2");
}

TEST(when_replace_fails_the_earlier_patches_stay) {
    victim target = start_victim(PROGRAM);
    build_constant("a", 1, "fg");
    build_constant("all", 2, "fh");
    build_constant("bad", 2, "fz");
    ctl(0, "apply", &target, "a.o");
    tell(&target, "start h 1");
    ctl(3, "apply", &target, "bad.o --replace");
    ctl(4, "apply", &target, "all.o --replace --timeout 100ms");
    assert_answer(&target, "all", 119);
    assert_has(ctl(0, "verify", &target, " "), "a: intact");
    tell(&target, "release");
    /* A cumulative patch may keep its predecessor's name. */
    shell(0, "cp all.o a.o");
    ctl(0, "apply", &target, "a.o --replace");
    assert_answer(&target, "all", 292);
    ctl(0, "revert", &target, "a");
    assert_pristine(target.pid);
}

TEST(a_new_patch_waits_for_threads_in_the_one_that_it_covers) {
    victim target = start_victim(PROGRAM);
    build_patch("a", patch_source("f_waits.c"));
    build_constant("b", 2, "g");
    ctl(0, "apply", &target, "a.o");
    tell(&target, "start g");
    assert_has(ctl(4, "apply", &target, "b.o --timeout 0"), "[a]");
}

TEST(a_swap_goes_on_from_an_attempt_that_had_parked_threads) {
    victim target = start_victim(SOURCE(
        OPAQUE long f(long x) { return 1; } PROBE(f) { return f(x); }));
    build_patch("a", patch_source("f_is_two.c"));
    build_patch("b", SOURCE(static long three(long x) { return 3; } HOTPATCH_REPLACE("f", three);));
    ctl(0, "apply", &target, "a.o");
    uint64_t entry = address_of(&target, "f");
    uint64_t direct = 0;
    uint64_t now = 0;
    peek(target.pid, entry, &direct, sizeof direct);
    tell(&target, "start f 1");
    child command = spawn("exec hotpatchctl apply %d b.o --replace --timeout 60 2>&1", target.pid);
    /* The gate is in, and that attempt is over. */
    AWAIT((peek(target.pid, entry, &now, sizeof now), now != direct));
    assert_answer(&target, "release", 2);
    ck_assert_int_eq(finish(&command, NULL), 0);
    assert_answer(&target, "f", 3);
}
