/* One patch file for several modules. */
#include "tests/integration/isolated.h"
#include "tests/integration/pinned.h"
#include "tests/integration/several.h"

#define TARGETS "--target victim --target libpart.so "

/* Another program with the same library. */
static victim run_other_user(void) {
    build_victim("gcc -O2", SOURCE(long part(long); PROBE(part) { return part(x); }),
                 "-L. -lpart -Wl,-rpath,'$ORIGIN'");
    return run_victim("./victim");
}

TEST(a_bundle_patches_whichever_of_its_modules_a_process_has) {
    REQUIRE_ROOT();
    start_isolated_daemon();
    prepare_several();
    make_diff("fixes/CVE-2099-0001.diff", "sed -i 's/+ 100/+ 200/' main.c");
    make_diff("fixes/CVE-2099-0002.diff", FIX_PART);
    assert_lacks(build_with(0, "--diff fixes " TARGETS "-o fix.hp"), "warning");
    shell(0, "mv victim program");
    victim whole = run_victim("./program");
    victim other = run_other_user();

    json_t *contents = json_at(json_of(0, "inspect fix.hp"), "patch");
    ck_assert_str_eq(text_at(contents, "modules.1.module"), "libpart.so");
    ck_assert_str_eq(text_at(contents, "modules.1.cves.0"), "CVE-2099-0002");
    ck_assert_uint_eq(json_array_size(json_at(contents, "modules.1.cves")), 1);
    json_t *change = json_at(ctl_json(0, "apply", &whole, "fix.hp"), "change");
    ck_assert_uint_eq(json_array_size(json_at(change, "sites")), 2);
    assert_answer(&whole, "whole 1", 203);
    assert_has(ctl(0, "apply", &whole, "fix.hp"), "already");
    ctl(0, "revert", &whole, "fix");
    assert_answer(&whole, "whole 1", 102);
    assert_pristine(whole.pid);

    shell(0, "hotpatchctl install fix.hp");
    assert_answer(&whole, "whole 1", 203);
    assert_answer(&other, "part 1", 3);
    assert_has(shell(0, "hotpatchctl status"), "2 patched, 0 exposed");
    shell(0, "hotpatchctl uninstall fix");
    assert_answer(&whole, "whole 1", 102);
    assert_answer(&other, "part 1", 2);

    shell(0, "head -c -9 fix.hp >cut.hp");
    assert_has(ctl(3, "apply", &whole, "cut.hp"), "the bundle is damaged: it is cut off");
}

TEST(no_module_of_a_bundle_changes_while_another_is_in_use) {
    prepare_several();
    shell(0,
          "sed -i 's/return part(x)/if (x == 9) { void harness_wait(void); harness_wait(); } &/' "
          "old/main.c && rm -r built");
    build_target("make");
    make_diff("fix.diff", FIX_PART " && sed -i 's/+ 100/+ 200/' main.c");
    build_with(0, "--diff fix.diff --target libpart.so --target victim -o fix.hp");
    start_daemon();
    victim target = run_victim("./victim");
    tell(&target, "start whole 9");
    ctl(4, "apply", &target, "fix.hp --timeout 0.05");
    assert_answer(&target, "release", 118);
    assert_pristine(target.pid);
    ctl(0, "apply", &target, "fix.hp");
    assert_answer(&target, "whole 1", 203);
}

TEST(one_modules_patch_calls_what_anothers_adds) {
    prepare_several();
    make_diff("fix.diff", "echo 'long limit = 40; long clamp(long x) { return x % limit++; }' "
                          ">>part.c && sed -i 's/part(x) + 100/clamp(x) + limit/; "
                          "1a long clamp(long); extern long limit;' main.c");
    assert_has(build_with(3, "--diff fix.diff --target victim -o fix.hp"),
               "which the diff adds to libpart.so; give that as a --target");
    build_with(0, "--diff fix.diff " TARGETS "-o fix.hp");
    start_daemon();
    victim target = run_victim("./victim");
    for (long round = 0; round < 2; round++) {
        ctl(0, "apply", &target, "fix.hp");
        assert_answer(&target, "whole 3", 44 + round);
        ctl(0, "verify", &target, " ");
        ctl(0, "revert", &target, "fix");
        assert_answer(&target, "whole 3", 106);
    }
    assert_pristine(target.pid);
}

TEST(an_installed_bundle_follows_a_late_module_and_gives_way_in_one) {
    REQUIRE_ROOT();
    child daemon = start_isolated_daemon();
    prepare_several();
    const char *late = "#include <dlfcn.h>\nlong part(long x) { return ((long (*)(long))"
                       "dlsym(dlopen(\"./libpart.so\", RTLD_NOW), \"part\"))(x); }\n";
    write_file("old/late.c", late, strlen(late));
    shell(0, "rm -r built && sed -i 's/-L. -lpart/late.c/' old/Makefile");
    build_target("make");
    make_diff("1.diff", FIX_ALONE " && " FIX_PART);
    build_with(0, "--diff 1.diff " TARGETS "-o bundle.hp");
    build_with(0, "--diff 1.diff --target libpart.so -o part.hp");
    victim target = run_victim("./victim");

    shell(0, "hotpatchctl install bundle.hp");
    assert_answer(&target, "alone 1", 3);
    ask(&target, "whole 1");
    await_sweep(&daemon);
    assert_answer(&target, "whole 1", 103);

    assert_has(ctl(0, "apply", &target, "part.hp"), "part supersedes bundle in libpart.so");
    assert_answer(&target, "alone 1", 3);
    ck_assert_str_eq(state_of(target.pid), "patched");
    ctl(0, "revert", &target, "part");
    assert_answer(&target, "whole 1", 102);
    assert_answer(&target, "alone 1", 3);
    ck_assert_str_eq(state_of(target.pid), "reverted");
}

TEST(a_killed_worker_leaves_all_modules_of_a_bundle_old_or_all_new) {
    prepare_several();
    make_diff("fix.diff", FIX_PART " && sed -i 's/+ 100/+ 200/' main.c");
    build_with(0, "--diff fix.diff " TARGETS "-o fix.hp");
    start_faulty_daemon();
    victim target = run_victim("./victim");
    int outcomes[2] = {0, 0};
    for (int step = 1;; step += IS_SANITIZED ? 3 : 1) {
        /* After a whole apply the memory is reused, so that each round has the same steps. */
        ctl(0, "apply", &target, "fix.hp");
        ctl(0, "revert", &target, "fix");
        shell(0, "echo kill %d >fault; hotpatchctl apply %d fix.hp || true", step, target.pid);
        long answer = ask(&target, "whole 1");
        ck_assert_msg(answer == 102 || answer == 203, "step %d gave %ld", step, answer);
        if (access("fault", F_OK) == 0)
            break;
        json_t *patches = json_at(ctl_json(0, "verify", &target, " "), "processes.0.patches");
        assert_answer(&target, "whole 1", json_array_size(patches) == 2 ? 203 : 102);
        outcomes[answer == 203]++;
    }
    ck_assert(outcomes[0] > 0 && outcomes[1] > 0);
}
