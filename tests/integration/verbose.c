/* --verbose, in the client and in the daemon's log. */
#include "tests/integration/isolated.h"
#include "tests/integration/pinned.h"

#include <signal.h>
#include <sys/socket.h>

TEST(every_command_shows_its_decisions_on_stderr_and_in_the_log) {
    static const char *const commands[] = {
        "apply $pid fix.o", "set $pid g 'return 5'",       "list $pid",      "list",
        "verify $pid",      "revert $pid --all-patches",   "symbols $pid f", "sites $pid f",
        "inspect fix.o",    "redirect $pid f g --dry-run", "install fix.o",  "status",
        "uninstall fix"};
    start_isolated_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    victim target = run_victim("./victim");
    for (size_t i = 0; i < COUNT(commands); i++) {
        char *lines = shell(0, "pid=%d; hotpatchctl --verbose --json %s 2>&1 >reply", target.pid,
                            commands[i]);
        ck_assert_ptr_nonnull(json_load_file("reply", 0, NULL));
        assert_lacks(read_file("reply", NULL), "decisions");
        assert_has(lines, "hotpatchctl: debug: ");
        /* A change has lines from the library too, which begin with a time. */
        if (i == 0)
            assert_has(lines, " ms: ");
        char *log = read_file("daemon.log", NULL);
        for (const char *line = NULL; (line = strsep(&lines, "\n")) && *line;)
            assert_has(log, line + strlen("hotpatchctl: debug: "));
    }
    assert_lacks(ctl(0, "apply", &target, "fix.o"), "debug: ");
}

/* The arguments are pieces of text that must come in that order. */
#define assert_in_order(text, ...) check_order(text, (const char *const[]){__VA_ARGS__, NULL})

static void check_order(const char *text, const char *const *pieces) {
    for (const char *at = text; *pieces; at += strlen(*pieces++)) {
        at = strstr(at, *pieces);
        ck_assert_msg(at, "\"%s\" is missing or too early in:\n%.3000s", *pieces, text);
    }
}

TEST(a_change_says_which_thread_it_borrowed_what_blocked_it_and_what_it_wrote) {
    victim target = start_victim(PINNED_PROGRAM);
    build_patch("fix", PINNED_FIX "static int hook(void) { return 0; } HOTPATCH_ON_LOAD(hook);");
    char *borrowed = format("borrowed thread %d (victim): it was ", target.pid);
    assert_in_order(ctl(0, "apply", &target, "fix.o --verbose"), "mapping ", borrowed,
                    "bytes of new code at", "holds no lock", "calling hook [fix] on thread",
                    "returned on thread", "fix that it is being applied",
                    "(f), with all threads stopped", "held 1 of 1 threads");
    assert_has(ctl(0, "apply", &target, "fix.o --verbose"), "with the same hash; it is applied");
    assert_has(ctl(0, "verify", &target, "--verbose"), "fix with its record: it is applied");
    assert_in_order(ctl(0, "revert", &target, "fix --verbose"), "fix that it is being reverted",
                    "(f), with all threads stopped");
    tell(&target, "start f 1");
    assert_in_order(ctl(4, "redirect", &target, "f g --timeout 50ms --max-pause 30s --verbose"),
                    "attempt 1 found no safe point: f stayed in use", "<- f+0x",
                    "the change failed");
    assert_answer(&target, "release", 1);
}

TEST(a_selector_says_whom_it_chose_and_whom_it_passed_over) {
    start_isolated_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    victim target = run_victim("./victim");
    victim other = run_victim("sh -c 'echo; read line'");
    char *output = shell(0, "hotpatchctl apply --all fix.o --verbose");
    assert_has(output, format("chose %d (victim): it runs the build", target.pid));
    assert_has(output, format("passed over %d (sh): it does not run the build", other.pid));
    assert_has(output, format("debug: %d: ", target.pid));
    assert_has(shell(0, "hotpatchctl verify --exe victim --verbose"),
               format("passed over %d: it does not run that program", other.pid));
}

TEST(verbose_is_not_kept_with_an_installed_patch_but_the_daemon_has_its_own) {
    child daemon = start_isolated_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    shell(0, "hotpatchctl install fix.o --verbose");
    assert_has(shell(0, "hotpatchctl install fix.o"), "already installed");
    stop_daemon(&daemon, SIGTERM);
    start_daemon_as("hotpatchd --verbose");
    victim target = run_victim("./victim");
    await_answer(&target, "f", 2);
    assert_has(read_file("daemon.log", NULL), format("chose %d (victim)", target.pid));
}

TEST(a_daemon_that_knows_no_verbose_is_asked_again_without_it) {
    struct sockaddr_un address;
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert(proto_socket_address("socket", &address) &&
              bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
              listen(listener, 1) == 0);
    child client = spawn("exec hotpatchctl list --verbose --timeout 3 2>&1");
    varlink link = {.fd = accept(listener, NULL, NULL)};
    ck_assert_ptr_nonnull(json_at(varlink_receive(&link), "parameters.options.verbose"));
    json_t *second = varlink_call(&link, "{\"error\":\"org.varlink.service.InvalidParameter\","
                                         "\"parameters\":{\"parameter\":\"verbose\"}}");
    ck_assert_ptr_null(json_at(second, "parameters.options.verbose"));
    ck_assert_ptr_nonnull(json_at(second, "parameters.options.timeoutSeconds"));
    varlink_call(&link, "{\"parameters\":{\"processes\":[]}}");
    char *output = NULL;
    ck_assert_int_eq(finish(&client, &output), 0);
    assert_has(output, "too old for --verbose");
}
