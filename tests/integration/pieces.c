/* Functions that the compiler has split, cloned or inlined. */
#include "tests/support/product.h"

static const char *const strippings[] = {"true", "strip -K f victim"};

TEST_EACH(a_cold_piece_counts_as_part_of_its_function, strippings) {
    start_daemon();
    build_victim("gcc -O2 -freorder-blocks-and-partition", victim_source("cold_piece.c"), "");
    assert_has(shell(0, "nm victim && %s", strippings[_i]), " f.cold");
    victim target = run_victim("./victim");
    tell(&target, "start f 99");
    assert_has(ctl(4, "set", &target, "f 'return 5' --timeout 0"), "stayed in use");
    assert_answer(&target, "release", 103);
    ctl(0, "set", &target, "f 'return 5'");
    assert_answer(&target, "f", 5);
}

static const char *const clones[][3] = {
    {"f.constprop",
     "NOINLINE static long f(long x, long y) { for (long i = 0; i < y; i++) x = x * x + sink; "
     "return x + 1; }"
     "long (*volatile pointer)(long, long) = f;"
     "OPAQUE long caller(long x) { return f(x, 3) + f(x + 0 * sink, 3) * 0; }",
     "-O3"},
    {"f.part",
     "static long f(long x, long y) { if (__builtin_expect(x > 50, 1)) return 0;"
     "for (int i = 0; i < 3; i++) { fprintf(stderr, \"%.0s\", \"\"); sink += usleep(sink) + "
     "usleep(sink) + usleep(sink) + usleep(sink)"
     "+ usleep(sink) + usleep(sink) + usleep(sink) + usleep(sink); } return 1; }"
     "long (*volatile pointer)(long, long) = f;"
     "OPAQUE long caller(long x) { return f(x, 3) * f(x + sink, 3); }",
     "-O2"},
    {".isra",
     "struct pair { long a, b; };"
     "NOINLINE static long f(struct pair *p, long y) { return p->a * sink + 1; }"
     "long (*volatile pointer)(long, long);"
     "OPAQUE long caller(long x) { struct pair p = {x, x}; return f(&p, x); }",
     "-O2"},
};

TEST_EACH(a_clone_that_would_keep_the_old_code_is_named, clones) {
    victim target = start_victim_with(
        format("gcc %s", clones[_i][2]),
        format("volatile long sink; %s PROBE(caller) { return caller(x); }", clones[_i][1]), "");
    long before = ask(&target, "caller");
    char *output = ctl(3, "set", &target, "f 'return 5'");
    assert_has(output, clones[_i][0]);
    if (strstr(output, "no symbol f")) /* only the clone exists */
        return;
    assert_has(output, "called from caller");
    assert_has(ctl(0, "set", &target, "f 'return 5' --allow-copies"), "goes on running");
    assert_answer(&target, "caller", before);
    ctl(0, "revert", &target, "f");
    assert_lacks(ctl(0, "set", &target, "f 'return 5' caller 'return 6'"), "goes on running");
    assert_answer(&target, "caller", 6);
}

static const char *const inliners[] = {"gcc -O2 -g", "clang -O2 -g", "gcc -O2 -g -flto",
                                       "g++ -O2 -g"};

TEST_EACH(an_inlined_copy_is_named_and_refused_unless_covered, inliners) {
    victim target = start_victim_with(inliners[_i], victim_source("inlined_copy.c"), "");
    assert_has(ctl(3, "set", &target, "f 'return 5'"), "a copy inlined in caller");
    assert_answer(&target, "both", 1101);
    assert_has(ctl(0, "set", &target, "f 'return 5' --allow-copies"), "a copy inlined in caller");
    assert_answer(&target, "both", 1105);
    ctl(0, "revert", &target, "f");
    ctl(0, "set", &target, "f 'return 5' caller 'return 15'");
    assert_answer(&target, "both", 1505);
}

TEST(without_debug_information_the_unchecked_inlining_is_announced) {
    victim target = start_victim_with("gcc -O2", victim_source("inlined_copy.c"), "");
    assert_has(ctl(0, "set", &target, "f 'return 5'"), "inlining could not be checked");
}

/* clang changes a static function's parameters, and keeps its name. */
static const char *const rewritten_signatures[] = {
    "NOINLINE static long f(long unused, long x) { return x * sink + 1; } PROBE(f) { return f(x + "
    "5, x) + f(x, sink); }",
    "NOINLINE static long f(long same, long x) { return x * sink + same; } PROBE(f) { return f(1, "
    "x) + f(1, sink); }",
    "NOINLINE static long f(const long *p, long x) { return *p * x + 1; } PROBE(f) { long y = "
    "sink; return f(&y, x) + f(&x, y); }",
};

TEST_EACH(a_function_whose_parameters_clang_has_changed_is_refused, rewritten_signatures) {
    victim target = start_victim_with(
        "clang -O3 -g", format("volatile long sink; %s", rewritten_signatures[_i]), "");
    build_patch("fix", SOURCE(static long fixed(long first, long x) {
                    return x;
                } HOTPATCH_REPLACE("f", fixed);));
    assert_has(ctl(3, "apply", &target, "fix.o"), "changed how f is called");
    assert_answer(&target, "f", 2);
    shell(0, "strip -g -o bare victim");
    victim bare = run_victim("./bare");
    assert_has(ctl(0, "apply", &bare, "fix.o --dry-run"), "clang may have changed");
}
