/* The store's files, and what `status` tells. */
#include "tests/integration/isolated.h"
#include "tests/integration/pinned.h"

#include <fcntl.h>
#include <signal.h>

TEST(status_tells_drift_and_speaks_prometheus) {
    child daemon = start_isolated_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    victim sound = run_victim("./victim");
    victim changed = run_victim("./victim");
    uint8_t original[8];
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
    start_isolated_daemon();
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
    start_isolated_daemon();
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
    start_isolated_daemon();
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
    {"sed -i '1s/\"version\":2/\"version\":3/'", "a newer hotpatch wrote it"},
    {"chmod 666", "may write to it"},
};

TEST_EACH(a_damaged_entry_is_reported_and_the_others_still_apply, damages) {
    child daemon = start_isolated_daemon();
    char *build_id = build_pinned_pair(PINNED_PROGRAM);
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

/* Each leaves other traces of the patch's hash: in an attribute, in the header, in the patch. */
static const struct {
    const char *damage;
    bool is_recognised;
} losses[] = {
    {"sed -i '1s/\"hash\":\"./\"hash\":\"x/' store/fix.patch", .is_recognised = true},
    {"head -n 1 store/fix.patch >rest && mv rest store/fix.patch", .is_recognised = true},
    {"sed -i '1s/^/x/' store/fix.patch", .is_recognised = true},
    {"echo junk >rest && mv rest store/fix.patch", .is_recognised = false},
};

TEST_EACH(uninstalling_a_damaged_entry_spares_other_patches_of_its_name, losses) {
    REQUIRE_ROOT();
    start_isolated_daemon();
    build_victim("gcc -O2", PINNED_PROGRAM, "");
    shell(0, "mv victim other");
    victim bystander = run_victim("./other");
    ctl(0, "redirect", &bystander, "f g --name fix");
    build_pinned_pair(PINNED_PROGRAM);
    victim target = run_victim("./victim");
    shell(0, "umask 077; hotpatchctl install fix.o && %s", losses[_i].damage);
    json_t *results = json_at(json_of(0, "uninstall fix"), "results");
    assert_answer(&bystander, "f", 3);
    ck_assert_str_eq(text_at(row_of(results, bystander.pid), "outcome"), "skipped");
    assert_answer(&target, "f", losses[_i].is_recognised ? 1 : 2);
    ck_assert_str_eq(text_at(row_of(results, target.pid), "outcome"),
                     losses[_i].is_recognised ? "done" : "skipped");
    ck_assert_str_eq(shell(0, "ls store"), "");
}

static void flip_bit(const char *path, size_t offset) {
    uint8_t byte = 0;
    int fd = open(path, O_RDWR);
    ck_assert_int_eq(pread(fd, &byte, 1, (off_t)offset), 1);
    byte ^= 1;
    ck_assert_int_eq(pwrite(fd, &byte, 1, (off_t)offset), 1);
    close(fd);
}

TEST(damage_to_any_byte_of_an_entry_makes_status_fail) {
    static const char status[] = "{\"method\":\"io.hotpatch.Status\"}";
    start_isolated_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    shell(0, "hotpatchctl install fix.o --timeout 7");
    size_t size = 0;
    const char *content = read_file("store/fix.patch", &size);
    size_t header_size = (size_t)(strstr(content, "\177ELF") - content);
    varlink link = varlink_connect();
    for (size_t at = 0; at < size; at += at < header_size ? 100 / ROUNDS(100) : 211) {
        flip_bit("store/fix.patch", at);
        ck_assert_msg(json_at(varlink_call(&link, status), "error"), "byte %zu goes unchecked", at);
        flip_bit("store/fix.patch", at);
    }
    shell(0, "hotpatchctl status");
}

TEST(install_fails_where_the_entry_cannot_be_used_to_patch) {
    REQUIRE_ROOT();
    child daemon = start_isolated_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    shell(0, "hotpatchctl install fix.o");
    stop_daemon(&daemon, SIGTERM);
    shell(0, "mount --bind -o ro store store");
    start_daemon();
    /* No process needs the patch yet, but none that starts later could get it. */
    assert_has(shell(1, "hotpatchctl install fix.o"), "Read-only file system");
    victim target = run_victim("./victim");
    assert_has(shell(1, "hotpatchctl install fix.o"), "Read-only file system");
    assert_answer(&target, "f", 1);
    shell(7, "hotpatchctl status");
}

TEST(a_store_that_others_may_write_to_is_not_used) {
    child daemon = start_isolated_daemon();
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
    if (geteuid() == 0)
        isolate_test();
    start_daemon_as("sh -c 'trap \"\" XFSZ; ulimit -f 8; exec hotpatchd \"$@\"' -");
    char *build_id = build_pinned_pair(PINNED_PROGRAM);
    build_pinned("large", "victim", build_id, PINNED_FIX "char filler[20000] = {1};");
    victim target = run_victim("./victim");
    assert_has(shell(1, "hotpatchctl install large.o"), "cannot write to the store store");
    ck_assert_str_eq(shell(0, "ls -A store"), "");
    assert_answer(&target, "f", 1);
}

static const char *const samples[] = {"store-1.bin", "store-2.bin"};

/* The samples are pinned to this victim's build ID, which only a PID namespace keeps unique. The
 * second is the first after its migration. */
TEST_EACH(a_store_of_each_version_is_applied_and_ends_in_the_newest, samples) {
    REQUIRE(!IS_ARM64, "what release 0.1.0 stored exists only for x86-64");
    REQUIRE_ROOT();
    build_victim(compiler_for("686f7470617463682073746f72652073616d706c"), PINNED_PROGRAM, "");
    shell(0, "install -Dm600 %s/tests/formats/%s store/sample.patch", source_directory,
          samples[_i]);
    child daemon = start_isolated_daemon();
    victim target = run_victim("./victim");
    await_answer(&target, "f", 2);
    await_sweep(&daemon);
    assert_has(shell(0, "hotpatchctl status"), "sample\n  fixes CVE-2099-0001\n");
    shell(0, "cmp store/sample.patch %s/tests/formats/store-2.bin", source_directory);
    shell(0, "hotpatchctl uninstall sample");
    assert_answer(&target, "f", 1);
}

TEST(a_damaged_header_of_version_1_is_noticed_and_not_migrated) {
    shell(0,
          "install -Dm600 %s/tests/formats/store-1.bin store/sample.patch && "
          "sed -i '1s/\"buildId\":\"6/\"buildId\":\"7/' store/sample.patch",
          source_directory);
    child daemon = start_isolated_daemon();
    await_sweep(&daemon);
    assert_has(shell(1, "hotpatchctl status"), "its header does not match the patch in it");
}
