/* A change that would miss its aim, or that the callers could not take, is refused or noted. */
#include "tests/support/product.h"

static victim start_with(const char *compiler) {
    build_library("interposed", "gcc -O2 -g", victim_source("interposed.c"));
    return start_victim_with(compiler, victim_source("effects.c"), "./interposed.so");
}

static victim start(void) {
    return start_with("gcc -O2 -g");
}

TEST(an_edit_in_code_that_does_not_run_gets_a_note) {
    victim target = start();
    assert_has(ctl(0, "set", &target, "%s 5", find_site(&target, "too_big", "immediate", "0x1092")),
               "a copy inlined in probe_too_big");
    assert_answer(&target, "too_big 10", 0);
    assert_lacks(ctl(0, "redirect", &target, "%s two_more --name inner",
                     find_site(&target, "outer", "call", "one_more")),
                 "note");
    assert_answer(&target, "outer 1", 80);
    assert_has(ctl(0, "set", &target, "outer 'return 7'"), "the patch inner has changed outer+");
    assert_answer(&target, "outer 1", 7);
}

TEST(a_librarys_name_is_followed_to_what_the_process_uses) {
    /* On arm64 only a program at a fixed address gets copies of a library's variables. */
    victim target = start_with("gcc -O2 -g" BY_ARCH("", " -fno-pie -no-pie"));
    assert_has(ctl(0, "set", &target, "interposed.so:limit 20 --expect 10"), "victim:limit");
    assert_answer(&target, "limits", 2020);
    assert_has(ctl(0, "set", &target, "interposed.so:limit 20 --expect 10"), "already applied");
    ctl(3, "set", &target, "interposed.so:limit 30 --expect 10 --name other");
    assert_has(ctl(3, "set", &target, "helper 'return 0'"), "the process uses victim:helper");
    assert_has(ctl(0, "set", &target, "interposed.so:helper 'return 0'"),
               "the process uses victim:helper");
    assert_answer(&target, "helper 1", 6);
    assert_lacks(ctl(0, "set", &target, "interposed.so:use_helper 'return 0'"), "the process uses");
}

TEST(new_code_must_suit_the_callers_of_the_old) {
    victim target = start();
    assert_has(ctl(3, "set", &target, "die return"), "never returns");
    assert_has(ctl(0, "redirect", &target, "die one_more --dry-run"), "never returns");
    assert_has(ctl(3, "redirect", &target, "narrow 'return 1'"), "a value for `set`");
    assert_has(ctl(3, "set", &target, "is_large 'return -1'"), "which cannot hold -1");
    assert_has(ctl(3, "set", &target, "narrow 'return 5000000000'"), "returns int, which cannot");
    assert_has(ctl(3, "set", &target, "narrow 'return 3000000000'"), "returns int, which cannot");
    json_t *reply = ctl_json(0, "set", &target, "narrow 'return 0xfffffffe'");
    assert_has(text_at(reply, "change.sites.0.after"), "return 0xfffffffe");
    assert_answer(&target, "narrow", -2);
    const char *notes = ctl(0, "redirect", &target, "one_more half --dry-run");
    assert_has(notes, "another kind of result");
    assert_has(notes, "takes arguments that the callers");
}

TEST(a_function_that_never_returns_is_known_without_debug_information) {
    victim target = start_with("gcc -O2 -g0");
    assert_has(ctl(3, "set", &target, "die return"), "never returns");
}

TEST(a_patch_file_that_could_not_work_is_refused) {
    victim target = start();
    build_patch("shared", SOURCE(static long (*old)(long); static long wrapper(long n) {
                    return old(n);
                } HOTPATCH_WRAP("one_more", wrapper, old);
                                 HOTPATCH_WRAP("two_more", wrapper, old);));
    assert_has(ctl(3, "apply", &target, "shared.o"), "share the pointer old");
    build_patch("twice", SOURCE(static int (*old)(void); int calls; static int counted(void) {
                    int result = old();
                    calls++;
                    return result;
                } HOTPATCH_WRAP("libc.so.6:__vfork", counted, old);));
    assert_has(ctl(3, "apply", &target, "twice.o"), "returns twice");
    build_patch_with("stack", "gcc -O2 -Wa,--execstack", SOURCE(HOTPATCH_RETURN("outer", 1);));
    assert_has(ctl(3, "apply", &target, "stack.o"), "needs an executable stack");
    assert_answer(&target, "outer 1", 79);
}

TEST(a_patch_can_be_linked_with_the_compilers_library_as_advised) {
    victim target = start();
    build_patch("fix",
                format("static long bits(long n) { return %s; } HOTPATCH_REPLACE(\"outer\", bits);",
                       BY_ARCH("__builtin_popcountl(n)",
                               "((__int128)n << 64) / ((__int128)(n - 5) << 64)")));
    shell(0, "%s", strstr(ctl(3, "apply", &target, "fix.o"), "cc -r"));
    ctl(0, "apply", &target, "linked.o");
    assert_answer(&target, "outer 7", 3);
}

TEST(constructors_run_in_the_order_of_their_priorities) {
    victim target = start();
    build_patch("fix", patch_source("ordered_constructors.c"));
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "outer", 123);
}

TEST(a_file_names_its_static_after_link_time_optimisation) {
    shell(0, "for name in net disk; do echo \"static int count = 1; long $name(long n) { static "
             "int calls; calls += n; return (count += n) + 100 * calls; }\" > $name.c; done");
    victim target = start_victim_with(
        "gcc -O2 -g -flto",
        SOURCE(
            long net(long), disk(long); PROBE(both) { return net(x) * 1000 + disk(x); }),
        "net.c disk.c");
    assert_has(ctl(3, "set", &target, "count 5"), "/disk.c:count");
    ctl(0, "set", &target, "net.c:count 5");
    ctl(0, "set", &target, "disk.c:calls 3");
    assert_answer(&target, "both 0", 5301);
}
