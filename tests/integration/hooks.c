/* Which threads run a patch's hooks, and when. */
#include "tests/support/product.h"

#include <signal.h>

static victim start_hooked(const char *compiler, const char *more_source, const char *libraries) {
    build_patch("fix", patch_source("hooks.c"));
    return start_victim_with(compiler, format("%s\n%s", victim_source("hooked.c"), more_source),
                             libraries);
}

static long hook_log(const victim *target) {
    long log = 0;
    peek(target->pid, address_of(target, "log_of_hooks"), &log, sizeof log);
    return log;
}

static void enter(victim *target, const char *state) {
    tell(target, "%s", state);
    AWAIT(strstr(proc_file(target->pid, "status"), "sleeping"));
}

TEST(hooks_run_before_the_commit_and_after_the_revert) {
    victim target = start_hooked("gcc -O2", "", "");
    assert_has(shell(0, "hotpatchctl inspect fix.o"), "unload hook  unload");
    ctl(0, "apply", &target, "fix.o --dry-run");
    assert_answer(&target, "log", 0);
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "f", 2);
    ctl(0, "revert", &target, "fix");
    assert_answer(&target, "log", 13);
    /* A commit that does not happen takes back what the load hook did. */
    tell(&target, "start f 1");
    ctl(4, "apply", &target, "fix.o --timeout 0");
    assert_answer(&target, "log", 1313);
}

TEST(a_failing_load_hook_cancels_the_patch) {
    victim target = start_hooked("gcc -O2", "", "");
    tell(&target, "verdict 12");
    assert_has(ctl(3, "apply", &target, "fix.o"), "load hook failed, returning 12");
    assert_answer(&target, "f", 1);
    assert_has(ctl(0, "list", &target, " "), "no patches");
    assert_answer(&target, "log", 1);
    assert_pristine(target.pid);
}

static const char *const allocators[][2] = {
    {"gcc -O2", ""},
    {"gcc -O2", "-Wl,--no-as-needed -ljemalloc"},
    {"gcc -O2", "-l:libjemalloc_pic.a -lm"},
    {"gcc -O2", "-Wl,--no-as-needed -l:libtcmalloc_minimal.so.4"},
    {"gcc -O2 -static", ""},
};

TEST_EACH(hooks_may_allocate_in_a_process_that_is_busy_in_malloc, allocators) {
    victim target = start_hooked(allocators[_i][0], "", allocators[_i][1]);
    tell(&target, "spin churn 2");
    tell(&target, "linger churn");
    for (int round = 0; round < (_i ? 3 : 10); round++) {
        ctl(0, "apply", &target, "fix.o --timeout 60");
        assert_lacks(ctl(0, "revert", &target, "fix --timeout 60"), "unload hook");
    }
    ck_assert_str_eq(tell(&target, "seen"), "5");
}

static const char *const waits[][2] = {
    {"gcc -O2", "mutex"},
    {"gcc -O2", "condition"},
    {"gcc -O2", "semaphore"},
    {"gcc -O2", "write"},
    {"gcc -O2", "fgets"},
    {"gcc -O2", "getchar"},
    {"gcc -O2", "sleep"},
    {"gcc -O2", "handler"},
    {"gcc -O2 -static", "condition"},
    {"gcc -O2 -static", "semaphore"},
    {"gcc -O2 -static", "fgets"},
    {"gcc -O2 -static", "handler"},
    {"gcc -O2 -fno-asynchronous-unwind-tables", "sleep"},
};

TEST_EACH(hooks_run_wherever_the_only_thread_waits_without_a_lock, waits) {
    victim target = start_hooked(waits[_i][0], "", "");
    enter(&target, waits[_i][1]);
    ctl(0, "apply", &target, "fix.o");
    ck_assert_int_eq(hook_log(&target), 1);
}

static const struct {
    const char *compiler, *state, *shown;
    bool has_own_allocator;
} locked[] = {
    {"gcc -O2", "callback", "qsort", false},
    {"gcc -O2", "atfork", "fork", false},
    {"gcc -O2", "interrupted_malloc", "malloc_stats", false},
    {"gcc -O2", "bare_clone", "no thread-local storage of its own", false},
    {"gcc -O2 -static", "atfork", "fork", false},
    {"gcc -O2 -static", "interrupted_malloc", "malloc_stats", false},
    {"gcc -O2", "slow_malloc", "refill", true},
    {"gcc -O2 -no-pie -fno-pie", "housekeeping", "housekeeping", true},
    {"gcc -O2", "housekeeping", "housekeeping", true},
    {"gcc -O2 -fno-asynchronous-unwind-tables", "slow_malloc", "allocator", true},
};

TEST_EACH(a_thread_that_may_hold_a_lock_runs_no_hook_and_needs_none_for_a_plain_patch, locked) {
    victim target =
        start_hooked(locked[_i].compiler,
                     locked[_i].has_own_allocator ? victim_source("own_allocator.c") : "", "");
    build_patch("plain", "static long more(long x) { return getpid(); }\n"
                         "HOTPATCH_REPLACE(\"f\", more);");
    enter(&target, locked[_i].state);
    const char *output = ctl(4, "apply", &target, "fix.o --timeout 0");
    assert_has(output, format("thread %d (victim)", target.pid));
    assert_has(output, locked[_i].shown);
    assert_has(output, "longer --timeout");
    ck_assert_int_eq(hook_log(&target), 0);
    ctl(0, "apply", &target, "plain.o");
    ctl(0, "revert", &target, "plain");
    if (strcmp(locked[_i].state, "interrupted_malloc") == 0)
        return; /* each of its writes comes back to the handler */
    assert_answer(&target, "x", 0);
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "f", 2);
}

TEST(an_unload_hook_waits_for_the_last_thread_in_the_patch) {
    victim target = start_hooked("gcc -O2", "", "");
    ctl(0, "apply", &target, "fix.o");
    tell(&target, "start f 1");
    assert_has(ctl(0, "revert", &target, "fix --immediate --timeout 0"),
               "unload hook of fix has not run yet");
    assert_answer(&target, "f", 1);
    assert_has(ctl(0, "list", &target, " "), "unload hook of fix has not run yet");
    assert_answer(&target, "release", 2);
    assert_answer(&target, "log", 1);
    assert_lacks(ctl(0, "list", &target, " "), "unload hook");
    assert_answer(&target, "log", 13);
}

TEST(a_patch_whose_unload_hook_is_still_due_is_not_loaded_twice) {
    victim target = start_hooked("gcc -O2", "", "");
    ctl(0, "apply", &target, "fix.o");
    tell(&target, "start f 1");
    ctl(0, "revert", &target, "fix --immediate --timeout 0");
    assert_has(ctl(0, "apply", &target, "fix.o --immediate"), "do not run again");
    assert_answer(&target, "release", 2);
    ctl(0, "revert", &target, "fix");
    assert_answer(&target, "log", 13);
}

TEST(an_unload_hook_that_finds_no_thread_runs_later) {
    victim target = start_hooked("gcc -O2", "", "");
    ctl(0, "apply", &target, "fix.o");
    enter(&target, "callback");
    assert_has(ctl(0, "revert", &target, "fix --timeout 0"), "has not run yet");
    assert_answer(&target, "x", 0);
    ctl(0, "verify", &target, " ");
    assert_answer(&target, "log", 13);
}

static const struct {
    const char *source, *verb, *culprit, *name;
    int signal;
} fatal[] = {
    {"static int load(void) { abort(); } HOTPATCH_ON_LOAD(load);", "apply", "load hook", "SIGABRT",
     SIGABRT},
    {"__attribute__((constructor)) static void make(void) { __builtin_trap(); }", "apply",
     "constructor", BY_ARCH("SIGILL", "SIGTRAP"), BY_ARCH(SIGILL, SIGTRAP)},
    {"static void unload(void) { *(volatile int *)8 = 0; } HOTPATCH_ON_UNLOAD(unload);", "revert",
     "unload hook", "SIGSEGV", SIGSEGV},
    /* Without the guard page this would overwrite the patch's data, and return. */
    {"char data[1 << 20];\n"
     "static int dive(int n) { volatile char a[999]; *a = 0; return n ? dive(n - 1) + *a : 0; }\n"
     "static int load(void) { return dive(400) + *data; } HOTPATCH_ON_LOAD(load);",
     "apply", "load hook", "SIGSEGV", SIGSEGV},
};

TEST_EACH(code_of_a_patch_that_kills_the_target_is_named_with_the_signal, fatal) {
    victim target = start_hooked("gcc -O2", "", "");
    build_patch_with("fatal", "gcc -O1 -fPIC",
                     format("%s HOTPATCH_RETURN(\"f\", 4);", fatal[_i].source));
    bool is_revert = strcmp(fatal[_i].verb, "revert") == 0;
    if (is_revert)
        ctl(0, "apply", &target, "fatal.o");
    const char *output = ctl(1, fatal[_i].verb, &target, is_revert ? "fatal" : "fatal.o");
    assert_has(output, fatal[_i].culprit);
    assert_has(output, fatal[_i].name);
    ck_assert_int_eq(finish(&target, NULL), 128 + fatal[_i].signal);
}

static const char *const limits[] = {"--as=1000000:", "--data=1000:"};

TEST_EACH(a_process_at_its_limit_on_memory_is_refused, limits) {
    victim target = start_hooked("gcc -O2", "", "");
    shell(0, "prlimit --pid %d %s", target.pid, limits[_i]);
    assert_has(ctl(3, "apply", &target, "fix.o"), "RLIMIT_AS");
    assert_answer(&target, "f", 1);
}

TEST(a_program_that_cancels_threads_has_its_hooks_run_on_the_main_thread) {
    victim target = start_victim(victim_source("cancelling.c"));
    build_patch("fix", patch_source("writing_hook.c"));
    assert_answer(&target, "cancel", 0);
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "hook_thread", target.pid);
    assert_answer(&target, "join", 2);
}

TEST(a_hook_leaves_a_pending_cancellation_to_its_thread) {
    victim target = start_victim(victim_source("cancelling.c"));
    build_patch("fix", patch_source("writing_hook.c"));
    assert_answer(&target, "cancel", 0);
    /* Only the worker is left that can run it. */
    fputs("in_library\n", target.input);
    fflush(target.input);
    AWAIT(access("inside", F_OK) == 0);
    ctl(0, "apply", &target, "fix.o");
    shell(0, "rm inside");
    char answer[8];
    ck_assert_ptr_nonnull(fgets(answer, sizeof answer, target.output));
    ck_assert_int_ne(ask(&target, "hook_thread"), target.pid);
    assert_answer(&target, "join", 2);
}

TEST(hooks_run_in_the_order_of_the_source) {
    victim target = start_hooked("gcc -O2", "", "");
    build_patch("fix", patch_source("ordered_hooks.c"));
    ctl(0, "apply", &target, "fix.o");
    ctl(0, "revert", &target, "fix");
    assert_answer(&target, "log", 1234);
}

TEST(a_constructor_that_outlasts_the_timeout_never_runs_twice_on_one_object) {
    victim target = start_hooked("gcc -O2", "", "");
    build_patch("fix", patch_source("slow_constructor.c"));
    assert_has(ctl(4, "apply", &target, "fix.o --timeout 1ms"), "goes on by itself");
    shell(0, "touch go-on");
    assert_answer(&target, "f", 1);
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "f", 101);
}
