/* An installed patch that kills its processes is suspended. */
#include "tests/integration/isolated.h"
#include "tests/integration/pinned.h"

#include <signal.h>

/* `f` answers 2, and with an argument crashes. */
#define FATAL_FIX                                                                                  \
    SOURCE(static long fixed(long x) {                                                             \
        return x ? *(volatile long *)8 : 2;                                                        \
    } HOTPATCH_REPLACE("f", fixed);)

#define REQUIRE_EVENTS() REQUIRE(has_events(), "the kernel gives this user no process events")

static char *build_id;

static child install_fatal(const char *source) {
    child daemon = start_isolated_daemon();
    build_id = build_pinned_pair(victim_source("fragile.c"));
    build_pinned("fix", "victim", build_id, source);
    shell(0, "hotpatchctl install fix.o");
    await_sweep(&daemon);
    return daemon;
}

static victim start_patched(const char *command) {
    victim target = run_victim(command);
    await_answer(&target, "f", 2);
    return target;
}

static void end_with(victim *target, const char *command, int signal) {
    fprintf(target->input, "%s\n", command);
    fflush(target->input);
    ck_assert_int_eq(finish(target, NULL), 128 + signal);
}

static size_t crashes_logged(void) {
    return count_of(read_file("daemon.log", NULL), " died of SIG");
}

static void crash(const char *command, int times) {
    for (int i = 0; i < times; i++) {
        size_t before = crashes_logged();
        victim target = start_patched(command);
        end_with(&target, "f 1", SIGSEGV);
        AWAIT(crashes_logged() > before);
    }
}

TEST(three_crashes_suspend_a_patch_until_it_is_resumed) {
    child daemon = install_fatal(FATAL_FIX);
    REQUIRE_EVENTS();
    victim survivor = start_patched("./victim");
    crash("./victim", 2);
    shell(0, "hotpatchctl status");
    crash("./victim", 1);
    await_answer(&survivor, "f", 1);
    assert_has(read_file("daemon.log", NULL), "fix is suspended for");
    finish(&survivor, NULL);
    char *status = shell(7, "hotpatchctl status");
    assert_has(status, format("for %s/victim of user %d", get_current_dir_name(), getuid()));
    assert_has(status, "crashed 3 times in a row with the patch, last of SIGSEGV");
    assert_has(shell(7, "hotpatchctl status --prometheus"),
               "hotpatch_suspensions{patch=\"fix\"} 1");

    stop_daemon(&daemon, SIGKILL);
    daemon = start_isolated_daemon();
    victim spared = run_victim("./victim");
    await_sweep(&daemon);
    assert_has(shell(3, "hotpatchctl install fix.o"), "until you add --resume");
    shell(0, "hotpatchctl install fix.o --resume --dry-run");
    assert_has(shell(3, "hotpatchctl apply --all fix.o"), "is suspended");
    assert_has(ctl(0, "apply", &spared, "fix.o --dry-run"), "kept crashing");
    assert_answer(&spared, "f 1", 1);
    ck_assert_str_eq(state_of(spared.pid), "suspended");
    shell(0, "hotpatchctl install fix.o --resume && hotpatchctl status");
    assert_answer(&spared, "f", 2);
    await_sweep(&daemon);
    crash("./victim", 3);
    await_answer(&spared, "f", 1);
    shell(0, "hotpatchctl uninstall fix && hotpatchctl status");
    ck_assert_str_eq(shell(0, "ls -A store"), "");
}

TEST(deaths_that_the_patch_did_not_cause_do_not_count) {
    child daemon = install_fatal(FATAL_FIX);
    REQUIRE_EVENTS();
    static const char crasher[] = "#include <stdlib.h>\nint main(void) { abort(); }\n";
    write_file("crasher.c", crasher, strlen(crasher));
    compile("crasher", "gcc crasher.c");
    crash("./victim", 2);
    static const int signals[] = {SIGKILL, SIGTERM, SIGKILL};
    for (size_t i = 0; i < COUNT(signals); i++) {
        victim killed = start_patched("./victim");
        kill(killed.pid, signals[i]);
        ck_assert_int_eq(finish(&killed, NULL), 128 + signals[i]);
    }
    victim reverted = start_patched("./victim");
    await_sweep(&daemon);
    ctl(0, "revert", &reverted, "fix");
    kill(reverted.pid, SIGSEGV);
    ck_assert_int_eq(finish(&reverted, NULL), 128 + SIGSEGV);
    victim changed = start_patched("./victim");
    await_sweep(&daemon);
    end_with(&changed, "become", SIGABRT);
    await_sweep(&daemon);
    ck_assert_uint_eq(crashes_logged(), 2);
    shell(0, "hotpatchctl status");

    /* A good run ends the row. */
    victim good = start_patched("./victim");
    usleep(1100000);
    ck_assert_int_eq(finish(&good, NULL), 0);
    crash("./victim", 2);
    shell(0, "hotpatchctl status");
    crash("./victim", 1);
    shell(7, "hotpatchctl status");
}

TEST(a_server_whose_workers_crash_is_cured_without_a_restart) {
    install_fatal(FATAL_FIX);
    REQUIRE_EVENTS();
    victim server = start_patched("./victim");
    ck_assert_int_eq(ask(&server, "work 1"), SIGSEGV);
    await_answer(&server, "work 1", 0);
    assert_answer(&server, "f", 1);
    ck_assert_str_eq(state_of(server.pid), "suspended");
}

TEST(a_load_hook_that_kills_is_suspended_too) {
    child daemon = install_fatal(PINNED_FIX SOURCE(
        static int fall(void) { return *(volatile int *)8; } HOTPATCH_ON_LOAD(fall);));
    REQUIRE_EVENTS();
    for (size_t i = 1; i <= 3; i++) {
        child doomed = spawn("exec ./victim");
        AWAIT(crashes_logged() == i);
        ck_assert_int_eq(finish(&doomed, NULL), 128 + SIGSEGV);
    }
    victim spared = run_victim("./victim");
    await_sweep(&daemon);
    assert_answer(&spared, "f", 1);
    ck_assert_str_eq(state_of(spared.pid), "suspended");
}

TEST(crashes_suspend_only_the_newest_patch_for_that_program_and_user) {
    REQUIRE_ROOT();
    child daemon = start_isolated_daemon();
    build_id = build_pinned_pair(
        format("%s\n%s", victim_source("fragile.c"),
               SOURCE(
                   OPAQUE long g(long x) { return 3; } PROBE(g) { return g(x); })));
    build_pinned("older", "victim", build_id,
                 SOURCE(static long four(long x) { return 4; } HOTPATCH_REPLACE("g", four);));
    build_pinned("fix", "victim", build_id, FATAL_FIX);
    shell(0, "cp victim other && chmod 755 . && hotpatchctl install older.o && "
             "hotpatchctl install fix.o");
    await_sweep(&daemon);
    REQUIRE_EVENTS();
    const char *as_user = "setpriv --reuid 65534 --regid 65534 --clear-groups ./victim";
    const char *as_user_other = "setpriv --reuid 65534 --regid 65534 --clear-groups ./other";
    crash(as_user, 3);
    victim spared = run_victim(as_user);
    await_answer(&spared, "g", 4);
    start_patched("./victim");
    start_patched(as_user_other);
    await_sweep(&daemon);
    assert_answer(&spared, "f", 1);
    ck_assert_int_eq(json_integer_value(json_at(json_of(7, "status"), "suspended")), 1);
}

TEST(where_a_pidfd_keeps_no_status_the_tracepoint_tells_a_crash) {
    REQUIRE_ROOT();
    REQUIRE(!IS_SANITIZED, "the sanitizer must be the first library");
    REQUIRE(access("/sys/kernel/tracing/events/signal", R_OK) == 0, "tracefs is not mounted");
    isolate_test();
    build_library("old", "gcc -O2", victim_source("old_kernel.c"));
    child daemon = start_daemon_as("env LD_PRELOAD=./old.so hotpatchd");
    build_pinned("fix", "victim", build_pinned_pair(victim_source("fragile.c")), FATAL_FIX);
    shell(0, "hotpatchctl install fix.o");
    await_sweep(&daemon);
    REQUIRE_EVENTS();
    victim killed = start_patched("./victim");
    assert_answer(&killed, "catch", 0);
    kill(killed.pid, SIGKILL);
    finish(&killed, NULL);
    crash("./victim", 2);
    shell(0, "hotpatchctl status");
    crash("./victim", 1);
    assert_has(shell(7, "hotpatchctl status"), "last of SIGSEGV");
}
