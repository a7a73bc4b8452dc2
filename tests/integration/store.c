/* The store's files, and what `status` tells. */
#include "tests/integration/pinned.h"

TEST(status_tells_drift_and_speaks_prometheus) {
    child daemon = start_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    victim sound = run_victim("./victim");
    victim changed = run_victim("./victim");
    uint8_t original[5];
    uint64_t address = address_of(&changed, "f");
    peek(changed.pid, address, original, sizeof original);
    shell(0, "hotpatchctl install fix.o");
    assert_has(shell(0, "hotpatchctl status --prometheus"),
               "\nhotpatch_exposed_processes{patch=\"fix\"} 0\n");
    poke(changed.pid, address, original, sizeof original);
    await_sweep(&daemon);
    assert_answer(&changed, "f", 1);
    ck_assert_str_eq(state_of(changed.pid), "drifted");
    ck_assert_str_eq(state_of(sound.pid), "patched");
    char *metrics = shell(7, "hotpatchctl status --prometheus");
    assert_has(metrics, "\nhotpatch_processes{patch=\"fix\",state=\"drifted\"} 1\n");
    assert_has(metrics, "\nhotpatch_processes{patch=\"fix\",state=\"patched\"} 1\n");
    assert_has(metrics, "\nhotpatch_exposed_processes{patch=\"fix\"} 1\n");
    assert_has(metrics, ",cves=\"CVE-2099-0001\"} 1\n");
}

TEST(a_name_stays_text_in_the_store_and_in_metrics) {
    start_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    victim target = run_victim("./victim");
    const char *name = "\"$(printf '../a\"\\\\\\n\\033[2J')\"";
    assert_lacks(shell(0, "hotpatchctl install fix.o --name %s", name), "\033");
    ck_assert_str_eq(shell(0, "ls -A store"), "%2E.%2Fa%22%5C%0A%1B%5B2J.patch\n");
    assert_lacks(shell(0, "hotpatchctl status"), "\033");
    assert_has(shell(0, "hotpatchctl status --prometheus"),
               "\nhotpatch_exposed_processes{patch=\"../a\\\"\\\\\\\\x0a\\\\x1b[2J\"} 0\n");
    shell(0, "hotpatchctl uninstall %s", name);
    assert_answer(&target, "f", 1);
    assert_has(shell(3, "hotpatchctl install fix.o --name $(printf '/%%.0s' $(seq 100))"),
               "too long");
}

TEST(an_installed_patch_is_neither_replaced_nor_doubled) {
    start_daemon();
    char *build_id = build_pinned_pair(PINNED_PROGRAM);
    build_pinned("other", "victim", build_id, "HOTPATCH_RETURN(\"f\", 5);");
    victim target = run_victim("./victim");
    shell(0, "hotpatchctl install fix.o");
    assert_has(shell(3, "hotpatchctl install other.o --name fix"), "different content");
    assert_has(shell(3, "hotpatchctl install fix.o --name again"), "installed as fix");
    assert_answer(&target, "f", 2);
    ck_assert_str_eq(shell(0, "stat -c '%%n %%a' store store/*"),
                     "store 700\nstore/fix.patch 600\n");
}

TEST(new_processes_get_patches_in_the_order_of_their_installation) {
    start_daemon();
    char *build_id = build_pinned_pair(PINNED_PROGRAM);
    build_pinned("a-later", "victim", build_id, "HOTPATCH_RETURN(\"f\", 5);");
    shell(0, "hotpatchctl install fix.o && hotpatchctl install a-later.o");
    victim target = run_victim("./victim");
    AWAIT(count_of(ctl(0, "list", &target, " "), " applied ") == 2);
    assert_answer(&target, "f", 5);
}

static const char *const damages[][2] = {
    {"truncate -s -1", "does not match its hash"},
    {"truncate -s 20", "it is damaged"},
    {"sed -i '1s/\"version\":1/\"version\":2/'", "a newer hotpatch wrote it"},
    {"chmod 666", "may write to it"},
};

TEST_EACH(a_damaged_entry_is_reported_and_the_others_still_apply, damages) {
    child daemon = start_daemon();
    char *build_id = build_pinned_pair(PINNED_PROGRAM SOURCE(PROBE(g) { return g(x); }));
    build_pinned("other", "victim", build_id, "HOTPATCH_RETURN(\"g\", 5);");
    victim old = run_victim("./victim");
    shell(0,
          "hotpatchctl install fix.o --name %s && hotpatchctl install other.o && %s store/%s.patch",
          build_id, damages[_i][0], build_id);
    victim fresh = run_victim("./victim");
    await_answer(&fresh, "g", 5);
    await_sweep(&daemon);
    assert_answer(&fresh, "f", 1);
    assert_has(shell(1, "hotpatchctl status"), damages[_i][1]);
    assert_has(read_file("daemon.log", NULL), damages[_i][1]);
    shell(0, "hotpatchctl uninstall %s && hotpatchctl status", build_id);
    assert_answer(&old, "f", 1);
}

TEST(a_store_that_others_may_write_to_is_not_used) {
    child daemon = start_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    shell(0, "hotpatchctl install fix.o && chmod 777 store");
    /* The sweep that follows an install may have opened the store while it was still sound. */
    await_sweep(&daemon);
    victim target = run_victim("./victim");
    await_sweep(&daemon);
    assert_answer(&target, "f", 1);
    assert_has(shell(5, "hotpatchctl install fix.o"), "writable by nobody else");
}

TEST(a_full_disk_leaves_the_store_as_it_was) {
    start_daemon_as("sh -c 'trap \"\" XFSZ; ulimit -f 8; exec hotpatchd \"$@\"' -");
    char *build_id = build_pinned_pair(PINNED_PROGRAM);
    build_pinned("large", "victim", build_id, PINNED_FIX "char filler[20000] = {1};");
    victim target = run_victim("./victim");
    assert_has(shell(1, "hotpatchctl install large.o"), "cannot write to the store store");
    ck_assert_str_eq(shell(0, "ls -A store"), "");
    assert_answer(&target, "f", 1);
}

/* The sample is pinned to the build ID of this victim, which only a PID namespace keeps unique. */
TEST(a_store_of_version_1_is_still_applied) {
    REQUIRE_ROOT();
    build_victim(compiler_for("686f7470617463682073746f72652073616d706c"), PINNED_PROGRAM, "");
    shell(0, "install -Dm600 %s/tests/formats/store-1.bin store/sample.patch", source_directory);
    child host = start_daemon_as("unshare --kill-child --pid --mount-proc hotpatchd");
    char *inside = entrance_to(&host);
    victim target = run_victim(format("%s ./victim", inside));
    await_answer(&target, "f", 2);
    assert_has(shell(0, "%s hotpatchctl status || true", inside),
               "sample\n  fixes CVE-2099-0001\n");
}
