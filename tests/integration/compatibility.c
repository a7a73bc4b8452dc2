/* This code against release 0.1.0. tests/compatibility/0.1.0 holds that release's headers and
 * Varlink interface, which must never be edited. The long tests need its programs too: see `make
 * test-compatibility`. */
#include "tests/integration/pinned.h"
#include "tests/support/programs.h"

#include <signal.h>

#define RELEASED_HEADERS format("%s/tests/compatibility/0.1.0", source_directory)
#define SHARED_LIBRARY format("%s/lib/libhotpatch.so." HOTPATCH_VERSION, build_directory)

static const struct {
    const char *mode, *output;
    long answer;
} modes[] = {
    {"apply", "fix changed 1 at f, progress 1\nlisted fix applied f\npatched 1 unpatched 0\n", 2},
    {"dry-run", "fix changed 1 at f, progress 0\npatched 0 unpatched 1\n", 1},
    {"dry-run-without-size", "fix changed 1 at f, progress 0\npatched 0 unpatched 1\n", 1},
};

TEST_EACH(a_program_built_with_the_released_headers_gets_what_its_options_ask_for, modes) {
    REQUIRE(!IS_SANITIZED, "a program without the sanitizers cannot load this library");
    build_pinned_pair(PINNED_PROGRAM);
    victim target = run_victim("./victim");
    shell(0, "ln -s %s libhotpatch.so.0 && cc -I%s %s/../program.c libhotpatch.so.0 -o program",
          SHARED_LIBRARY, RELEASED_HEADERS, RELEASED_HEADERS);
    char *output = shell(0, "LD_LIBRARY_PATH=. ./program %s %d fix.o", modes[_i].mode, target.pid);
    assert_answer(&target, "f", modes[_i].answer);
    ck_assert_str_eq(output, modes[_i].output);
    if (modes[_i].answer == 1)
        assert_pristine(target.pid);
}

TEST(every_released_function_is_still_exported_at_its_version) {
    char *exported = shell(0, "nm -D --defined-only %s", SHARED_LIBRARY);
    char *names = shell(0, "grep -rohE '\\bhotpatch_[a-z_]+\\(' %s | tr -d '('", RELEASED_HEADERS);
    ck_assert_uint_eq(count_of(names, "\n"), 26);
    for (char *name = NULL; (name = strsep(&names, "\n")) && *name;)
        assert_has(exported, format(" T %s@@HOTPATCH_0.1\n", name));
}

static char *layouts_in(const char *headers) {
    return shell(0, "%s/tests/compatibility/layouts %s %s", source_directory, headers,
                 RELEASED_HEADERS);
}

TEST(released_fields_and_constants_keep_their_places) {
    REQUIRE_PROGRAM("gdb");
    char *now = layouts_in(format("%s/lib/include", source_directory));
    char *released = layouts_in(RELEASED_HEADERS);
    assert_has(released, "@hotpatch_options /* 24 | 1 */ _Bool dry_run;");
    assert_has(released, "HOTPATCH_DRIFTED");
    for (char *line = NULL; (line = strsep(&released, "\n"));)
        assert_has(now, format("%s\n", line));
}

/* The folder with the released programs, and a slash; or "". */
static const char *released(void) {
    const char *folder = getenv("RELEASED_PROGRAMS");
    return folder ? format("%s/", folder) : "";
}

#define REQUIRE_RELEASE()                                                                          \
    REQUIRE(!IS_ARM64, "release 0.1.0 exists only for x86-64");                                    \
    REQUIRE(*released(), "it is run by `make test-compatibility`")

/* Its client, which finds whichever daemon is running. */
#define released_ctl(code, verb, target, ...)                                                      \
    shell(code, "%shotpatchctl %s %d %s", released(), verb, (target)->pid, format(__VA_ARGS__))

static child start_released_daemon(void) {
    return start_daemon_as(format("%shotpatchd", released()));
}

static void upgrade(child *daemon) {
    stop_daemon(daemon, SIGTERM);
    *daemon = start_daemon();
}

static void build_with_released_header(const char *name) {
    shell(0, "cc -O2 -g -fPIC -I%s../../lib/include -c %s/tests/patches/%s.c", released(),
          source_directory, name);
}

static const char *const revert_orders[][2] = {{"released-wrapper", "newer"},
                                               {"newer", "released-wrapper"}};

LONG_TEST_EACH(what_the_release_applied_is_verified_stacked_on_and_reverted, revert_orders) {
    REQUIRE_RELEASE();
    child daemon = start_released_daemon();
    build_victim("gcc -O2 -g", victim_source("upgraded.c"), "");
    victim target = run_victim("./victim");
    build_with_released_header("released-wrapper");
    released_ctl(0, "apply", &target, "released-wrapper.o");
    released_ctl(0, "set", &target, "limit 70 --name limit");
    assert_answer(&target, "f", 11);

    upgrade(&daemon);
    ck_assert_uint_eq(count_of(ctl(0, "list", &target, " "), " applied "), 2);
    ck_assert_uint_eq(count_of(ctl(0, "verify", &target, " "), ": intact"), 2);
    assert_has(ctl(0, "apply", &target, "released-wrapper.o"), "already applied");
    assert_has(ctl(0, "set", &target, "limit 70 --name limit"), "already applied");
    ctl(0, "set", &target, "f 'return 5' --name newer");
    assert_answer(&target, "f", 5);
    ctl(0, "revert", &target, "%s", revert_orders[_i][0]);
    assert_answer(&target, "f", _i == 0 ? 5 : 11);
    ctl(0, "revert", &target, "%s", revert_orders[_i][1]);
    assert_answer(&target, "f", 1);
    assert_answer(&target, "unloads", 1);
    assert_answer(&target, "limit", 70);
    ctl(0, "revert", &target, "limit");
    assert_answer(&target, "limit", 7);
    assert_pristine(target.pid);
}

LONG_TEST(a_thunk_of_the_release_is_verified_called_through_and_reverted) {
    REQUIRE_RELEASE();
    child daemon = start_released_daemon();
    build_victim("gcc -O2 -g", victim_source("all_registers.c"), "");
    victim target = run_victim("./victim");
    released_ctl(0, "redirect", &target, "callee spoil_rsi --name one");
    assert_answer(&target, "replaced_calls", 80);

    upgrade(&daemon);
    assert_has(ctl(0, "verify", &target, " "), ": intact");
    ctl(0, "redirect", &target, "spoil_rsi spoil_general --name all");
    assert_answer(&target, "replaced_calls", 80);
    ctl(0, "revert", &target, "one");
    assert_answer(&target, "replaced_calls", 0);
    /* The release's memory holds another thunk than this one, and must not be taken for it. */
    ctl(0, "redirect", &target, "callee spoil_rsi --name one");
    assert_answer(&target, "replaced_calls", 80);
    ctl(0, "revert", &target, "one");
    ctl(0, "revert", &target, "all");
    assert_pristine(target.pid);
}

LONG_TEST(what_the_release_installed_is_kept_applied_and_uninstalled) {
    REQUIRE_RELEASE();
    child daemon = start_released_daemon();
    build_victim(compiler_for(fresh_build_id()), victim_source("upgraded.c"), "-g");
    shell(0, "%shotpatch-build --target victim -o fix.hp %s/tests/patches/released-wrapper.c",
          released(), source_directory);
    victim before = run_victim("./victim");
    shell(0, "%shotpatchctl install fix.hp --name fix", released());
    assert_answer(&before, "f", 11);

    upgrade(&daemon);
    victim after = run_victim("./victim");
    await_answer(&after, "f", 11);
    await_state(after.pid, "patched");
    ck_assert_str_eq(state_of(before.pid), "patched");
    assert_answer(&before, "f", 11);
    shell(0, "hotpatchctl uninstall fix");
    assert_answer(&before, "f", 1);
    assert_answer(&after, "f", 1);
    assert_pristine(before.pid);
    assert_lacks(shell(0, "hotpatchctl status"), "fix");
}

LONG_TEST(the_released_agent_and_its_ledger_serve_this_release) {
    REQUIRE_RELEASE();
    child daemon = start_released_daemon();
    shell(0,
          "cp -r %s/tests/java/. . && mkdir cart && sed 's/items \\* price;/29;/' "
          "%s/tests/victims/Shop.java >cart/Shop.java && javac --release 11 -nowarn cart/Shop.java "
          "&& jar cf cart.jar -C cart Cart.class",
          build_directory, source_directory);
    victim jvm = run_victim("java -XX:-UsePerfData Shop");
    released_ctl(0, "apply", &jvm, "cart.jar");
    released_ctl(0, "redirect", &jvm, "java:Cart.hot java:Cart.hotFixed");

    upgrade(&daemon);
    ck_assert_uint_eq(count_of(ctl(0, "verify", &jvm, " "), ": intact"), 2);
    assert_has(ctl(0, "apply", &jvm, "cart.jar"), "already applied");
    assert_has(ctl(0, "redirect", &jvm, "java:Cart.hot java:Cart.hotFixed"), "already applied");
    ctl(0, "redirect", &jvm, "java:Cart.total java:Fix.flat");
    ck_assert_uint_eq(count_of(ctl(0, "list", &jvm, " "), " applied "), 3);
    assert_answer(&jvm, "call total", 10);
    ctl(0, "revert", &jvm, "java:Cart.total");
    assert_answer(&jvm, "call total", 29);
    assert_answer(&jvm, "call hot", 2);
    ctl(0, "revert", &jvm, "--all-patches");
    assert_answer(&jvm, "call total", 30);
    assert_answer(&jvm, "call hot", 1);
    ck_assert_int_eq(finish(&jvm, NULL), 0);
}

static const bool daemon_is_released[] = {false, true};

LONG_TEST_EACH(a_client_and_a_daemon_of_different_releases_work_together, daemon_is_released) {
    REQUIRE_RELEASE();
    const char *client = format("%shotpatchctl", daemon_is_released[_i] ? "" : released());
    (daemon_is_released[_i] ? start_released_daemon : start_daemon)();
    build_pinned_pair(PINNED_PROGRAM);
    victim target = run_victim("./victim");
    /* The release knows neither provenance nor signatures. */
    shell(0, "hotpatch-build fix.o --target victim -o built.hp && echo text >built.hp.sig");
    static const struct {
        const char *command;
        int code;
        const char *says;
        long answer;
    } steps[] = {{"inspect fix.o", 0, "CVE-2099-0001", 1},
                 {"symbols $pid f", 0, "victim", 1},
                 {"sites $pid f", 0, "entry", 1},
                 {"apply $pid fix.o --dry-run", 0, "dry run", 1},
                 {"apply $pid fix.o", 0, "applied to", 2},
                 {"list $pid --json", 0, "\"fix\"", 2},
                 {"verify $pid", 0, "fix: intact", 2},
                 {"apply $pid built.hp --replace", 0, "applied to", 2},
                 {"redirect $pid f g --replace", 0, "applied to", 3},
                 {"set $pid missing 1", 3, "missing", 3},
                 {"revert $pid --all-patches", 0, "reverted", 1},
                 {"set --exe victim f 'return 4' --name four", 0, "victim", 4},
                 {"revert --all four", 0, "victim", 1},
                 {"install fix.o", 0, "victim", 2},
                 {"status", 0, "CVE-2099-0001", 2},
                 {"uninstall fix", 0, "victim", 1}};
    for (size_t i = 0; i < COUNT(steps); i++) {
        assert_has(shell(steps[i].code, "pid=%d; %s %s", target.pid, client, steps[i].command),
                   steps[i].says);
        assert_answer(&target, "f", steps[i].answer);
    }
}
