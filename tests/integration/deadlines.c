/* Changes that are made with --for, or that last through --install. */
#include "tests/integration/isolated.h"
#include "tests/integration/jvm.h"
#include "tests/integration/pinned.h"

#include <signal.h>
#include <time.h>

static child start_with_program(const char *name) {
    child daemon = start_isolated_daemon();
    build_pinned_pair(victim_source(name));
    return daemon;
}

static bool has_no_deadline(void) {
    return access("store/deadlines", F_OK) != 0;
}

/* Lets the time of every note run out, without waiting for it. The daemon must be stopped. */
static void skip_ahead(void) {
    shell(0, "cd store/deadlines && for note in [1-9]*; do mv $note 1.${note#*.}; done");
}

static const char *const changes[][2] = {
    {"apply", "fix.o"}, {"set", "f 'return 2'"}, {"redirect", "f g"}};

TEST_EACH(a_change_is_reverted_when_its_time_is_up, changes) {
    start_with_program("pinned.c");
    victim target = run_victim("./victim");
    assert_has(ctl(0, changes[_i][0], &target, "%s --for 1h --dry-run", changes[_i][1]),
               "the service would revert it at");
    ck_assert(has_no_deadline());
    json_t *reply =
        json_of(0, "%s %d %s --for '3 days'", changes[_i][0], target.pid, changes[_i][1]);
    ck_assert_int_lt(llabs(json_integer_value(json_at(reply, "expiresAt")) - time(NULL) - 259200),
                     60);
    ck_assert_int_ne(ask(&target, "f"), 1);
    ck_assert_str_eq(text_at(json_of(0, "status"), "expiries.0.command"), "victim");
    assert_has(ctl(0, changes[_i][0], &target, "%s --for 50ms", changes[_i][1]),
               "the service will revert it at");
    await_answer(&target, "f", 1);
    AWAIT(strstr(read_file("daemon.log", NULL), "Expire"));
    assert_pristine(target.pid);
    assert_lacks(shell(0, "hotpatchctl status"), "time limit");
}

TEST(a_deadline_outlives_the_service_and_follows_forks_but_no_other_process) {
    child daemon = start_with_program("fragile.c");
    victim limited = run_victim("./victim");
    ctl(0, "apply", &limited, "fix.o --for 1h");
    victim unlimited = run_victim("./victim");
    victim kept = run_victim("./victim");
    ctl(0, "apply", &unlimited, "fix.o");
    ctl(0, "apply", &kept, "fix.o --for 1h");
    assert_has(ctl(0, "apply", &kept, "fix.o"), "now stays");
    long born = ask(&limited, "bear");
    char *status = shell(0, "hotpatchctl status");
    assert_has(status, "changes with a time limit");
    ck_assert_uint_eq(count_of(status, "victim"), 2);
    ck_assert_ptr_nonnull(row_of(json_at(json_of(0, "status"), "expiries"), (pid_t)born));
    stop_daemon(&daemon, SIGKILL);
    skip_ahead();
    assert_answer(&limited, "f", 2);
    start_isolated_daemon();
    AWAIT(has_no_deadline());
    assert_answer(&limited, "f", 1);
    AWAIT(access("reverted", F_OK) == 0);
    assert_answer(&unlimited, "f", 2);
    assert_answer(&kept, "f", 2);
}

TEST(a_process_that_is_busy_at_its_deadline_is_tried_again) {
    child daemon = start_isolated_daemon();
    build_pinned("fix", "victim", build_pinned_pair(PINNED_PROGRAM), patch_source("f_is_two.c"));
    victim target = run_victim("./victim");
    ctl(0, "apply", &target, "fix.o --for 1h --timeout 0.1");
    tell(&target, "start f 1");
    stop_daemon(&daemon, SIGTERM);
    skip_ahead();
    start_isolated_daemon();
    AWAIT(strstr(read_file("daemon.log", NULL), "stayed in use"));
    AWAIT(access("store/overdue/causes", F_OK) == 0);
    assert_has(text_at(json_of(7, "status"), "expiries.0.message"), "stayed in use");
    tell(&target, "release");
    await_answer(&target, "f", 1);
    AWAIT(access("store/overdue", F_OK) != 0);
}

static const char *const drifting[][2] = {{"", "revert"}, {"--install", "uninstall"}};

TEST_EACH(a_change_that_cannot_be_reverted_in_time_fails_the_status, drifting) {
    child daemon = start_isolated_daemon();
    build_pinned_pair(format("%s\nvolatile int rate = 20;", PINNED_PROGRAM));
    victim target = run_victim("./victim");
    ctl(0, "set", &target, "rate 5 --for 1h %s", drifting[_i][0]);
    assert_has(shell(0, "hotpatchctl status --prometheus"), "hotpatch_overdue_changes 0\n");
    poke(target.pid, address_of(&target, "rate"), &(int){6}, sizeof(int));
    stop_daemon(&daemon, SIGTERM);
    skip_ahead();
    start_isolated_daemon();
    AWAIT(access("store/overdue/causes", F_OK) == 0);
    assert_has(shell(7, "hotpatchctl status"),
               format("overdue; use `%s --keep-drifted`", drifting[_i][1]));
    assert_has(shell(7, "hotpatchctl status --prometheus"), "hotpatch_overdue_changes 1\n");
    shell(0, "hotpatchctl %s %s rate --keep-drifted", drifting[_i][1],
          _i ? "" : format("%d", target.pid));
    assert_lacks(shell(0, "hotpatchctl status"), "overdue");
}

TEST(installed_edits_reach_new_processes_until_their_time_is_up) {
    child daemon = start_with_program("pinned.c");
    victim first = run_victim("./victim");
    assert_has(ctl(0, "set", &first, "g 'return 7' --install --for 1h"), "will uninstall it at");
    ctl(0, "redirect", &first, "probe_calls probe_g --install --for 1h");
    assert_has(ctl(0, "redirect", &first, "probe_calls probe_g --install"), "is installed");
    shell(0, "hotpatchctl install fix.o --for 1h");
    ck_assert_uint_eq(count_of(shell(0, "hotpatchctl status"), "  until "), 2);
    await_sweep(&daemon);
    victim second = run_victim("./victim");
    await_answer(&second, "f", 2);
    assert_answer(&second, "calls", 7);
    stop_daemon(&daemon, SIGTERM);
    skip_ahead();
    victim third = run_victim("./victim");
    daemon = start_isolated_daemon();
    AWAIT(has_no_deadline());
    await_sweep(&daemon);
    assert_answer(&first, "f", 1);
    assert_answer(&second, "calls", 3);
    assert_answer(&third, "calls", 3);
    assert_lacks(read_file("daemon.log", NULL), format("fix in %d", third.pid));
    ck_assert_str_eq(shell(0, "ls -A store"), "probe_calls.patch\n");
}

TEST(installing_a_patch_ends_the_time_limit_of_its_trial) {
    child daemon = start_with_program("fragile.c");
    victim target = run_victim("./victim");
    assert_has(shell(1, "hotpatchctl apply %d,2147483647 fix.o --for 1h", target.pid),
               "will revert it at");
    assert_lacks(shell(1, "hotpatchctl apply 2147483646,2147483647 fix.o --for 1h"), "will revert");
    ask(&target, "bear");
    shell(0, "hotpatchctl install fix.o --dry-run");
    assert_has(shell(0, "hotpatchctl status"), "time limit");
    assert_has(shell(0, "hotpatchctl install fix.o"), "as long as it is installed");
    assert_lacks(shell(0, "hotpatchctl status"), "time limit");
    stop_daemon(&daemon, SIGTERM);
    skip_ahead();
    start_isolated_daemon();
    AWAIT(has_no_deadline());
    assert_answer(&target, "f", 2);
    assert_has(shell(0, "hotpatchctl status"), "2 patched, 0 exposed");
}

TEST(a_command_tells_what_it_changes_about_an_installed_patch) {
    start_with_program("pinned.c");
    victim target = run_victim("./victim");
    assert_lacks(shell(0, "hotpatchctl install fix.o --count --for 1h --timeout 9"), "note: this");
    assert_has(ctl(0, "apply", &target, "fix.o"), "installed with a time limit");
    const char *command = "hotpatchctl install fix.o --timeout 8 --max-pause 2";
    char *said = shell(0, "%s", command);
    static const char *const notes[] = {"drops --count;", "drops --for,", "changes --timeout;",
                                        "adds --max-pause;"};
    for (size_t i = 0; i < COUNT(notes); i++)
        assert_has(said, notes[i]);
    assert_lacks(shell(0, "%s", command), "note: this");
    assert_has(shell(0, "%s --for 1h --dry-run", command), "adds --for");
    assert_has(ctl(0, "apply", &target, "fix.o --for 1h"), "will stay off");
}

TEST(a_time_limit_that_could_not_be_kept_is_refused) {
    start_with_program("pinned.c");
    victim target = run_victim("./victim");
    static const char *const spans[] = {"0", "-5m", "soon", "400d", "1h30"};
    for (size_t i = 0; i < COUNT(spans); i++)
        assert_has(ctl(2, "apply", &target, "fix.o --for=%s", spans[i]), "--for takes a duration");
    assert_has(ctl(2, "revert", &target, "fix --for 1m"), "does not take --for");
    assert_has(ctl(2, "set", &target, "f 'return 2' --resume"), "goes with --install");
    assert_has(ctl(3, "apply", &target, "fix.o --for 1m --replace"), "would not come back");
    if (access(PROTO_DEFAULT_SOCKET, F_OK) != 0)
        assert_has(shell(3, "HOTPATCH_SOCKET= hotpatchctl apply %d fix.o --for 1m", target.pid),
                   "--for needs the service");
    assert_answer(&target, "f", 1);
    shell(0, "mkdir -p -m 700 store && touch store/deadlines");
    assert_has(ctl(1, "apply", &target, "fix.o --for 1m"), "It has been reverted again");
    assert_answer(&target, "f", 1);
}

TEST(a_java_change_is_reverted_too) {
    child daemon = start_isolated_daemon();
    victim host = start_host();
    tell(&host, "deploy app old-lookup.jar");
    ctl(0, "set", &host, "java:acme.Lookup.lookup 'return null' --for 1h");
    ck_assert_str_eq(call_in(&host, "app", "Lookup lookup"), "null");
    stop_daemon(&daemon, SIGTERM);
    skip_ahead();
    start_isolated_daemon();
    AWAIT(has_no_deadline());
    ck_assert_str_eq(call_in(&host, "app", "Lookup lookup"), "looked up");
    finish_java(&host);
}
