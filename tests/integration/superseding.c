/* Several patches from diffs for one build: one supersedes another, or would hide its fix. */
#include "tests/integration/isolated.h"
#include "tests/integration/pinned.h"
#include "tests/integration/several.h"

#define FIRST "--diff CVE-2099-0001.diff "
#define SECOND "--diff CVE-2099-0002.diff "

/* `both 100` answers 10 with the first fix, 1 with the second, and 11 with both. */
static void build_colliding_fixes(void) {
    prepare_several();
    make_diff("CVE-2099-0001.diff", FIX_FIRST);
    make_diff("CVE-2099-0002.diff", FIX_SECOND);
    make_diff("together.diff", FIX_FIRST " && " FIX_SECOND);
    build_with(0, FIRST "--target victim -o first.hp");
    build_with(0, SECOND "--target victim -o second.hp");
}

TEST(a_patch_supersedes_those_it_contains_and_hides_none_unasked) {
    build_colliding_fixes();
    make_diff("part.diff", FIX_PART);
    build_with(0, "--diff together.diff --target victim -o both.hp");
    build_with(0, "--diff part.diff --target libpart.so -o part.hp");
    build_patch("manual", SOURCE(HOTPATCH_RETURN("both", 77);));
    start_daemon();
    victim target = run_victim("./victim");
    ctl(0, "apply", &target, "part.hp");
    ctl(0, "apply", &target, "first.hp");

    assert_has(ctl(3, "apply", &target, "second.hp"),
               "hide the fix of first for CVE-2099-0001: both replace both");
    assert_answer(&target, "both 100", 10);
    ctl(0, "apply", &target, "second.hp --allow-hiding");
    assert_answer(&target, "both 100", 1);
    assert_has(ctl(6, "verify", &target, " "), "first: hidden");

    assert_has(ctl(3, "apply", &target, "both.hp --for 1h"), "fixes in common with first");
    assert_has(ctl(0, "apply", &target, "both.hp"), "both supersedes first");
    assert_has(ctl(3, "apply", &target, "first.hp --for 1h"), "fixes in common with both");
    assert_answer(&target, "both 100", 11);
    assert_answer(&target, "whole 1", 103);
    ck_assert_uint_eq(
        json_array_size(json_at(ctl_json(0, "list", &target, " "), "processes.0.patches")), 2);
    assert_has(ctl(0, "apply", &target, "first.hp"), "both has all fixes of first");
    assert_answer(&target, "both 100", 11);

    ctl(0, "apply", &target, "manual.o --debug-file built/victim");
    assert_answer(&target, "both 100", 77);
    ctl(0, "verify", &target, " ");
    ctl(0, "revert", &target, "--all-patches");
    assert_answer(&target, "both 100", 0);
    assert_pristine(target.pid);
}

TEST(an_installed_patch_gives_way_to_one_that_contains_it) {
    REQUIRE_ROOT();
    start_isolated_daemon();
    build_colliding_fixes();
    build_with(0, "--diff together.diff --target victim --name second -o both.hp");
    shell(0, "hotpatchctl install first.hp");
    assert_has(shell(3, "hotpatchctl install second.hp"), "would hide the fix of first");
    victim target = run_victim("./victim");
    shell(0, "hotpatchctl install first.hp");

    shell(0, "hotpatchctl install second.hp --allow-hiding");
    assert_answer(&target, "both 100", 1);
    ck_assert_str_eq(state_of(target.pid), "hidden");
    assert_has(shell(0, "hotpatchctl status --prometheus || true"),
               "hotpatch_exposed_processes{patch=\"first\"} 1");

    /* While it is only applied, it stands in for the installed ones. */
    ctl(0, "apply", &target, "both.hp");
    ck_assert_int_eq(json_integer_value(json_at(json_of(0, "status"), "exposed")), 0);
    assert_has(shell(3, "hotpatchctl install both.hp --for 1h"), "would not come back");
    assert_has(shell(0, "hotpatchctl install both.hp"), "takes the place of first");
    ck_assert_uint_eq(json_array_size(json_at(json_of(0, "status"), "patches")), 1);
    assert_answer(&target, "both 100", 11);
    shell(0, "hotpatchctl uninstall second");
    assert_answer(&target, "both 100", 0);
}

TEST(a_patch_hides_a_fix_by_inlining_its_function_anew) {
    prepare_several();
    make_diff("lone.diff", "sed -i 's/> 202/> 5/' checks.c");
    make_diff("caller.diff", "sed -i 's/x + 1/x + lone_check(x)/' checks.c");
    make_diff("first.diff", FIX_FIRST);
    shell(0, "for name in lone caller first; do hotpatch-build --source old --cache cache --diff "
             "$name.diff --target victim -o $name.hp -- make || exit; done");
    start_daemon();
    victim target = run_victim("./victim");
    ctl(0, "apply", &target, "lone.hp");
    assert_has(ctl(3, "apply", &target, "caller.hp"), "has inlined a function that the other");
    ctl(0, "apply", &target, "first.hp");
    assert_answer(&target, "lone 100", 1);
    assert_answer(&target, "both 100", 10);
    ctl(0, "verify", &target, " ");
}

TEST(a_patch_hides_a_fix_by_a_new_use_of_its_macro_or_table) {
    unpack_text(
        format("=== m.c\n#include <harness.h>\n"
               "#define LIMIT \\\n    999\n"
               "static const long steps[] = {1, 2, 3, 4};\n\n\n\n"
               "PROBE(old) { return LIMIT + steps[x]; }\n\n\n\n"
               "-PROBE(other) { return 7; }\n+PROBE(other) { return LIMIT + steps[x]; }\n"));
    const char *command = project_command("gcc -O2");
    build_target(command);
    make_diff("macro.diff", "sed -i s/999/5/ m.c");
    make_diff("table.diff", "sed -i s/3,/33,/ m.c");
    shell(0,
          "for name in fix macro table; do hotpatch-build --source old --cache cache --diff "
          "$name.diff --target victim -o $name.hp -- sh -c '%s' || exit; done",
          command);
    start_daemon();
    victim target = run_victim("./victim");
    ctl(0, "apply", &target, "fix.hp");
    assert_has(ctl(3, "apply", &target, "macro.hp"), "macro or table");
    assert_has(ctl(3, "apply", &target, "table.hp"), "macro or table");
    assert_answer(&target, "other 2", 1002);
}

/* As release 0.1.0 wrote them: they replace a function, and say nothing of their diffs. */
static void build_unmarked(const char *name, const char *build_id, const char *cves, int answer) {
    build_pinned(name, "victim", build_id,
                 format("%s static long fixed(long x) { return %d; } "
                        "HOTPATCH_ENTRY_(REBUILT, \"victim:f\", 0, fixed, 0, 0);",
                        cves, answer));
}

TEST(released_patches_stack_as_they_did_but_a_lost_cve_shows) {
    const char *build_id = build_pinned_pair(PINNED_PROGRAM);
    const char *first = SOURCE(HOTPATCH_CVE("CVE-2099-0001"););
    const char *second = SOURCE(HOTPATCH_CVE("CVE-2099-0002"););
    build_unmarked("first", build_id, first, 10);
    build_unmarked("both", build_id, format("%s %s", first, second), 11);
    build_unmarked("second", build_id, second, 12);
    start_daemon();
    victim target = run_victim("./victim");
    ctl(0, "apply", &target, "first.o");
    ctl(0, "apply", &target, "both.o");
    ctl(0, "verify", &target, " ");
    assert_has(ctl(0, "apply", &target, "second.o"), "second hides the fix of both");
    assert_answer(&target, "f 0", 12);
    assert_has(ctl(6, "verify", &target, " "), "both: hidden");
    ctl(0, "revert", &target, "second");
    assert_answer(&target, "f 0", 11);
    ctl(0, "verify", &target, " ");
}

TEST(an_installed_fix_is_exposed_while_a_later_patch_covers_it) {
    start_isolated_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    build_patch("wrapper", SOURCE(static long (*old)(long); static long more(long x) {
                    return old(x) + 10;
                } HOTPATCH_WRAP("f", more, old);));
    build_patch("better", SOURCE(HOTPATCH_CVE("CVE-2099-0001"); HOTPATCH_RETURN("f", 4);));
    victim target = run_victim("./victim");
    shell(0, "hotpatchctl install fix.o");
    assert_lacks(ctl(0, "apply", &target, "wrapper.o"), "no effect");
    assert_answer(&target, "f 0", 12);
    assert_lacks(ctl(0, "apply", &target, "better.o"), "fix has no effect");
    ck_assert_str_eq(state_of(target.pid), "patched");

    const char *note = "fix has no effect at f until other, which covers it, is reverted";
    assert_has(ctl(0, "redirect", &target, "f g --name other"), note);
    assert_answer(&target, "f 0", 3);
    ck_assert_str_eq(state_of(target.pid), "hidden");
    shell(7, "hotpatchctl status");
    assert_has(ctl(0, "apply", &target, "fix.o"), note);
    assert_has(ctl(0, "verify", &target, " "), note);
    ctl(0, "set", &target, "f 'return 5' --name last");
    assert_has(ctl(0, "redirect", &target, "f g --name other"),
               "other has no effect at f until last");

    shell(0, "for name in other last; do hotpatchctl revert %d $name; done", target.pid);
    ck_assert_str_eq(state_of(target.pid), "patched");
}

#define ADD_HOOKS                                                                                  \
    "printf '%s\\n' '#include <hotpatch/patch.h>' 'static int load(void) { cart.sum = 1; return "  \
    "0; }' "                                                                                       \
    "'static void unload(void) { cart.sum = 7; }' 'HOTPATCH_ON_LOAD(load); "                       \
    "HOTPATCH_ON_UNLOAD(unload);' >>cart.c"

TEST(what_a_load_hook_has_set_stays_when_its_patch_is_superseded) {
    prepare_several();
    make_diff("hooks.diff", ADD_HOOKS);
    make_diff("later.diff", FIX_ALONE);
    build_with(0, "--diff hooks.diff --target victim -o first.hp");
    build_with(0, "--diff hooks.diff --diff later.diff --target victim -o both.hp");
    start_daemon();
    victim target = run_victim("./victim");
    ctl(0, "apply", &target, "first.hp");
    assert_answer(&target, "total", 1);
    assert_has(ctl(0, "apply", &target, "both.hp"), "both supersedes first");
    assert_answer(&target, "total", 1);
    assert_answer(&target, "alone", 2);
    ctl(0, "revert", &target, "both");
    assert_answer(&target, "total", 7);
}

TEST(what_a_load_hook_has_set_stays_when_superseding_fails) {
    unpack_text(format("=== cart.c\n#include <harness.h>\nstruct { long sum; } cart = {7};\n"
                       "PROBE(total) { return cart.sum; }\n=== main.c\nint harness_main(void);\n"
                       "-int main(void) { return harness_main() + 1; }\n"
                       "+int main(void) { return harness_main() + 2; }\n"));
    const char *command = project_command("gcc -O2");
    const char *build =
        "hotpatch-build --source old --cache cache --target victim --diff hooks.diff";
    build_target(command);
    make_diff("hooks.diff", ADD_HOOKS);
    shell(0, "%s -o first.hp -- sh -c '%s'", build, command);
    shell(0, "%s --diff fix.diff -o busy.hp -- sh -c '%s'", build, command);
    start_daemon();
    victim target = run_victim("./victim");
    ctl(0, "apply", &target, "first.hp");
    ctl(4, "apply", &target, "busy.hp --timeout 50ms");
    assert_answer(&target, "total", 1);
    ctl(0, "revert", &target, "first");
    assert_answer(&target, "total", 7);
}

TEST(a_patch_that_has_handed_out_a_callback_is_not_superseded_unasked) {
    prepare_several();
    make_diff("callback.diff",
              "sed -i 's/^long total.*/static long added(long x) { return x; } long (*volatile "
              "kept)(long); long total(long x) { kept = added; return kept(x); }/' cart.c");
    make_diff("later.diff", FIX_ALONE);
    build_with(0, "--diff callback.diff --target victim -o first.hp");
    build_with(0, "--diff callback.diff --diff later.diff --target victim -o both.hp");
    start_daemon();
    victim target = run_victim("./victim");
    ctl(0, "apply", &target, "first.hp");
    assert_has(ctl(3, "apply", &target, "both.hp"), "may hold pointers to added");
    assert_answer(&target, "alone", 1);
    ctl(0, "apply", &target, "both.hp --allow-hiding");
    assert_answer(&target, "alone", 2);
}
