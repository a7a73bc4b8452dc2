/* Who may do what, and what a target cannot make the daemon do. */
#include "patch/record/record.h"
#include "tests/integration/isolated.h"
#include "tests/support/product.h"

#include <sys/stat.h>

#define MEMBER "setpriv --reuid 60001 --regid 60001 --groups 60000 "
#define STRANGER "setpriv --reuid 60001 --regid 60001 --clear-groups "

/* The group exists only in the daemon's own mount namespace. */
static void start_service(void) {
    shell(0, "echo hotpatch:x:60000: >group && cp %s/bin/hotpatchctl .", build_directory);
    start_daemon_as("unshare -m sh -c 'mount --bind group /etc/group && exec hotpatchd \"$@\"' -");
    build_victim("gcc -O2", victim_source("guarded.c"), "");
}

TEST(a_member_patches_a_process_that_is_wholly_theirs) {
    REQUIRE_ROOT();
    start_service();
    struct stat file;
    ck_assert(stat("socket", &file) == 0 && file.st_uid == 0 && file.st_gid == 60000 &&
              (file.st_mode & 0777) == 0660);
    victim target = run_victim(MEMBER "./victim");
    shell(0, MEMBER "./hotpatchctl redirect %d f g", target.pid);
    assert_answer(&target, "f", 2);
    assert_has(shell(5, STRANGER "./hotpatchctl revert %d f", target.pid), "Permission denied");
    /* The daemon does not count on its socket's mode. */
    chmod("socket", 0666);
    assert_has(shell(5, STRANGER "./hotpatchctl revert %d f", target.pid),
               "only root and the group hotpatch");
    assert_has(read_file("daemon.log", NULL), "Revert denied: patch=\"f\"");
    assert_answer(&target, "f", 2);
}

static const char *const foreigners[][3] = {
    {"./victim", "f", "another user's ID"},
    {"setpriv --reuid 60002 --regid 60001 --clear-groups ./victim", "f", "another user's ID"},
    {"setpriv --ruid 60002 --euid 60001 --regid 60001 --clear-groups ./victim", "f",
     "another user's ID"},
    {"setpriv --reuid 60001 --regid 60002 --clear-groups ./victim", "f",
     "a group that you are not in"},
    {"setpriv --reuid 60001 --regid 60001 --groups 60000,6 ./victim", "f",
     "a group that you are not in"},
    {MEMBER "--inh-caps +net_raw --ambient-caps +net_raw ./victim", "f", "capabilities"},
    {MEMBER "./victim", "hide", "not dumpable"},
};

TEST_EACH(a_member_may_neither_patch_nor_see_other_processes, foreigners) {
    REQUIRE_ROOT();
    start_service();
    victim target = run_victim(foreigners[_i][0]);
    tell(&target, "%s", foreigners[_i][1]);
    static const char *const commands[][2] = {
        {"redirect", "f g"}, {"symbols", ""}, {"sites", "f"}, {"list", ""}, {"verify", ""}};
    for (size_t i = 0; i < COUNT(commands); i++)
        assert_has(
            shell(5, MEMBER "./hotpatchctl %s %d %s", commands[i][0], target.pid, commands[i][1]),
            foreigners[_i][2]);
    assert_answer(&target, "f", 1);
    ctl(0, "redirect", &target, "f g");
    assert_answer(&target, "f", 2);
}

TEST(a_member_reaches_only_their_own_of_many_and_not_the_store) {
    REQUIRE_ROOT();
    isolate_test();
    start_service();
    victim theirs = run_victim(MEMBER "./victim");
    victim roots = run_victim("./victim");
    assert_lacks(shell(0, MEMBER "./hotpatchctl redirect --exe victim f g"),
                 format("%d ", roots.pid));
    assert_answer(&theirs, "f", 2);
    assert_answer(&roots, "f", 1);
    static const char *const commands[] = {"install victim.c", "uninstall fix", "status"};
    for (size_t i = 0; i < COUNT(commands); i++)
        assert_has(shell(5, MEMBER "./hotpatchctl %s", commands[i]), "for root");
}

TEST(ownership_is_checked_again_once_attached) {
    REQUIRE_ROOT();
    start_service();
    victim target = run_victim(MEMBER "./victim");
    tell(&target, "start f 1");
    child client =
        spawn("exec " MEMBER "./hotpatchctl redirect %d f g --timeout 100 2>&1", target.pid);
    AWAIT(record_address(target.pid));
    tell(&target, "hide");
    tell(&target, "release");
    ck_assert_int_eq(finish(&client, NULL), 5);
    assert_answer(&target, "f", 1);
}

TEST(a_daemon_that_is_not_root_serves_only_its_own_user) {
    REQUIRE_ROOT();
    shell(0, "cp %s/bin/* . && chown 60001 .", build_directory);
    start_daemon_as(STRANGER "./hotpatchd");
    chmod("socket", 0666);
    build_victim("gcc -O2", victim_source("guarded.c"), "");
    victim target = run_victim(STRANGER "./victim");
    assert_has(shell(5, "setpriv --reuid 60002 ./hotpatchctl redirect %d f g", target.pid),
               "its own user");
    shell(0, STRANGER "./hotpatchctl redirect %d f g", target.pid);
    assert_answer(&target, "f", 2);
    victim roots = run_victim("./victim");
    assert_has(shell(5, STRANGER "./hotpatchctl redirect %d f g", roots.pid),
               "not permitted to trace it");
}

TEST(yama_is_named_where_it_forbids_the_attach) {
    const char *scope = "/proc/sys/kernel/yama/ptrace_scope";
    REQUIRE(access(scope, R_OK) == 0 && *read_file(scope, NULL) == '1',
            "it needs kernel.yama.ptrace_scope=1");
    const char *user = geteuid() == 0 ? STRANGER : "";
    shell(0, "cp %s/bin/* . %s", build_directory, *user ? "&& chown 60001 ." : "");
    start_daemon_as(format("%s./hotpatchd", user));
    build_victim("gcc -O2", victim_source("guarded.c"), "");
    victim target = run_victim(format("%s./victim", user));
    shell(0, "%s./hotpatchctl redirect %d f g --dry-run", user, target.pid);
    assert_answer(&target, "shut", 0);
    assert_has(shell(5, "%s./hotpatchctl redirect %d f g", user, target.pid), "ptrace_scope");
    assert_answer(&target, "f", 1);
}

TEST(a_caller_in_another_pid_namespace_is_denied) {
    REQUIRE_ROOT();
    victim target = start_victim(victim_source("guarded.c"));
    assert_has(shell(5, "unshare --pid --fork hotpatchctl redirect %d f g", target.pid),
               "another PID namespace");
    assert_answer(&target, "f", 1);
}

TEST(a_targets_fifo_and_symlinks_are_not_followed) {
    REQUIRE_ROOT();
    start_daemon();
    build_victim("gcc -O2 -g -static", victim_source("guarded.c"), "");
    shell(0, "objcopy --only-keep-debug victim victim.debug && mkdir -p root/.debug && objcopy -S "
             "--add-gnu-debuglink=victim.debug victim root/victim"
             " && mkfifo root/victim.debug && ln -s $PWD/victim.debug root/.debug/victim.debug && "
             "mkdir -p root/usr/lib/debug"
             " && ln -s ../../../../victim.debug root/usr/lib/debug/victim.debug");
    victim target = run_victim("chroot root /victim");
    assert_has(ctl(3, "redirect", &target, "f g"), "victim is stripped");
    shell(0, "cp --remove-destination victim.debug root/victim.debug");
    ctl(0, "redirect", &target, "f g");
    assert_answer(&target, "f", 2);
}

TEST(a_forged_record_costs_no_worker) {
    victim target = start_victim(victim_source("guarded.c"));
    ctl(0, "redirect", &target, "f g");
    uint64_t address = record_address(target.pid);
    hp_header header;
    peek(target.pid, address, &header, sizeof header);
    size_t size = header.body.end - address;
    uint8_t *sound = malloc(size);
    peek(target.pid, address, sound, size);
    uint64_t seed = 1;
    int noticed = 0;
    for (int round = 0; round < 200; round++) {
        uint64_t noise = next_random(&seed);
        uint64_t at = round % 2 ? address + next_random(&seed) % sizeof header
                                : header.body.start + next_random(&seed) % 200;
        poke(target.pid, at, &noise, 1 + next_random(&seed) % 8);
        char *output = shell(0, "hotpatchctl revert %d f --dry-run; echo \"exit $?\"", target.pid);
        assert_lacks(output, "was killed");
        noticed += !strstr(output, "exit 0");
        poke(target.pid, address, sound, size);
    }
    ck_assert_int_gt(noticed, 20);
    poke(target.pid, address + offsetof(hp_header, version), "\x63", 1);
    assert_has(ctl(3, "list", &target, " "), "version 99");
}

TEST(control_characters_in_a_targets_names_are_escaped) {
    start_daemon();
    build_victim("gcc -O2", victim_source("guarded.c"), "");
    shell(
        0,
        "objcopy --redefine-sym \"g=$(printf 'g\\033[2J\\377')\" victim \"$(printf 'v\\033[1m')\"");
    victim target = run_victim("./v?\\[1m");
    const char *outputs[] = {
        ctl(0, "symbols", &target, "'g?[[]*'"), ctl(0, "set", &target, "f return"),
        ctl(3, "set", &target, "zzz return"), ctl(0, "symbols", &target, "'g?[[]*' --json"),
        read_file("daemon.log", NULL)};
    assert_has(outputs[0], "v\\x1b[1m:g\\x1b[2J\\xff");
    assert_has(outputs[4], "(v\\x1b[1m)");
    for (size_t i = 0; i < COUNT(outputs); i++)
        ck_assert_ptr_null(strpbrk(outputs[i], "\033\377"));
}
