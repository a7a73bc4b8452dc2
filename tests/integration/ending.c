/* A target that calls exec or dies during a change is not held up, and the error says so. */
#include "tests/support/cache.h"
#include "tests/support/product.h"

#include <hotpatch/hotpatch.h>
#include <signal.h>

static const char *const callers[] = {
    /* The main thread, when some of the others are traced and the rest are not yet. */
    "f 0",
    /* Another thread, when it is traced itself. It takes over the process's ID. */
    "start f 1",
    /* The main thread, when it is traced itself. */
    "f 1",
};

/* The test itself is the tracer. A worker's exit would release any thread that was left attached.
 */
static void assert_redirect_fails(victim *target, const char *caller, const char *cause) {
    pid_t pid = (pid_t)ask(target, "pid");
    tell(target, "crowd 500");
    tell(target, "%s", caller);
    hotpatch *handle = NULL;
    /* With such limits, a wait that holds the target up fails the test instead of timing out. */
    const uint64_t hour = 3600000000000;
    hotpatch_options options = {.size = sizeof options, .timeout_ns = hour, .max_pause_ns = hour};
    ck_assert_ptr_null(hotpatch_new(&options, &handle));
    hotpatch_error *error =
        hotpatch_redirect(handle, pid, NULL, &(hotpatch_edit){"f", "g", NULL}, 1);
    ck_assert_ptr_nonnull(error);
    assert_has(hotpatch_error_message(error), cause);
    hotpatch_error_free(error);
    hotpatch_free(handle);
}

TEST_EACH(an_exec_during_the_stop_is_not_held_up, callers) {
    build_victim("gcc -O2", victim_source("impatient.c"), "");
    for (int round = 0; round < 8; round++) {
        victim target = run_victim("./victim");
        assert_redirect_fails(&target, callers[_i], "exec");
        assert_has(proc_file(target.pid, "status"), "TracerPid:\t0\n");
        ck_assert_str_eq(tell(&target, "now it echoes"), "now it echoes");
        ck_assert_int_eq(finish(&target, NULL), 0);
    }
}

TEST_EACH(an_exit_during_the_stop_reaches_the_parent, callers) {
    const char *const parents[] = {"env EXIT=1 ./victim", "sh -c 'EXIT=1 ./victim; exit $?'"};
    build_victim("gcc -O2", victim_source("impatient.c"), "");
    for (size_t round = 0; round < 8; round++) {
        victim target = run_victim(parents[round % COUNT(parents)]);
        assert_redirect_fails(&target, callers[_i], "exited");
        ck_assert_int_eq(finish(&target, NULL), 7);
    }
}

typedef struct {
    victim target;
    int steps_left;
    int lock;
    pid_t sharer;
} countdown;

static hotpatch_error *redirect_amid(bool (*progress)(void *, const char *), countdown *count) {
    hotpatch *handle = NULL;
    hotpatch_options options = {.size = sizeof options, .progress = progress, .context = count};
    ck_assert_ptr_null(hotpatch_new(&options, &handle));
    hotpatch_error *error =
        hotpatch_redirect(handle, count->target.pid, NULL, &(hotpatch_edit){"f", "g", NULL}, 1);
    hotpatch_free(handle);
    return error;
}

static bool exec_at_zero(void *context, const char *obstacle) {
    countdown *count = context;
    if (!obstacle && --count->steps_left == 0) {
        count->sharer = (pid_t)ask(&count->target, "share");
        tell(&count->target, "exec");
    }
    return true;
}

static const char *const layouts[] = {"./victim", "setarch -R ./victim"};

TEST_EACH(an_exec_is_noticed_while_the_old_memory_lives_on, layouts) {
    build_victim("gcc -O2", victim_source("sharing.c"), "");
    /* Before the patch is loaded, and before it is committed. */
    for (int step = 1; step <= 2; step++) {
        countdown count = {run_victim(layouts[_i]), .steps_left = step};
        hotpatch_error *error = redirect_amid(exec_at_zero, &count);
        assert_answer(&count.target, "f", 1);
        ck_assert_ptr_nonnull(error);
        assert_has(hotpatch_error_message(error), "called exec");
        assert_pristine(count.target.pid);
        assert_pristine(count.sharer);
        /* It may not yet have asked to die with its parent, and would keep the pipe open. */
        kill(count.sharer, SIGKILL);
        ck_assert_int_eq(finish(&count.target, NULL), 0);
        hotpatch_error_free(error);
    }
}

static bool end_main_thread(void *context, const char *obstacle) {
    countdown *count = context;
    if (!obstacle && --count->steps_left == 0) {
        tell(&count->target, "orphan");
        AWAIT(strstr(proc_file(count->target.pid, "status"), "State:\tZ"));
        close(count->lock);
    }
    return true;
}

TEST(a_main_thread_that_ends_just_then_is_no_reason_to_refuse) {
    countdown count = {start_victim(victim_source("sharing.c")), .steps_left = 1};
    count.lock = lock_process(count.target.pid);
    hotpatch *handle = NULL;
    hotpatch_options options = {
        .size = sizeof options, .progress = end_main_thread, .context = &count};
    ck_assert_ptr_null(hotpatch_new(&options, &handle));
    const hotpatch_edit edit = {"f", "g", NULL};
    hotpatch_error *error = hotpatch_redirect(handle, count.target.pid, NULL, &edit, 1);
    ck_assert_ptr_nonnull(error);
    assert_has(hotpatch_error_message(error), "try again");
    ck_assert_int_eq(hotpatch_error_code(error), HOTPATCH_FAILED);
    ck_assert_ptr_null(hotpatch_redirect(handle, count.target.pid, NULL, &edit, 1));
    assert_answer(&count.target, "f", 2);
    hotpatch_error_free(error);
    hotpatch_free(handle);
}

TEST(a_child_in_its_parents_memory_is_not_changed_under_that_parent) {
    victim parent = start_victim(victim_source("sharing.c"));
    victim sharer = {.pid = (pid_t)ask(&parent, "share")};
    assert_has(ctl(4, "redirect", &sharer, "f g"), "runs in its parent's memory");
    assert_answer(&parent, "f", 1);
    ck_assert_uint_eq(record_address(parent.pid), 0);
}

/* With more threads than there are processes, the child is found in another way. */
static const int idlers[] = {0, 400};

TEST_EACH(a_parent_is_not_changed_under_a_child_that_runs_in_its_memory, idlers) {
    victim parent = start_victim(victim_source("sharing.c"));
    tell(&parent, "idlers %d", idlers[_i]);
    pid_t sharer = (pid_t)ask(&parent, "share");
    assert_has(ctl(4, "redirect", &parent, "f g --timeout 50ms"),
               format("child %d shares its memory", sharer));
    assert_answer(&parent, "f", 1);
    ck_assert_int_eq(kill(sharer, SIGKILL), 0);
    ctl(0, "redirect", &parent, "f g");
    assert_answer(&parent, "f", 2);
}

static const char *const modes[] = {"", "--immediate"};

TEST_EACH(a_death_at_any_step_is_the_reason_given, modes) {
    start_faulty_daemon();
    build_victim("gcc -O2", victim_source("impatient.c"), "");
    for (int step = 1;; step++) {
        victim target = run_victim("./victim");
        tell(&target, "crowd 2");
        shell(0, "echo end %d >fault", step);
        child command = spawn("exec hotpatchctl redirect %d f g %s 2>&1", target.pid, modes[_i]);
        char *output = NULL;
        int code = finish(&command, &output);
        if (access("fault", F_OK) == 0) {
            ck_assert_int_eq(code, 0);
            ck_assert_int_gt(step, 20);
            return;
        }
        /* The last steps come after the commit. */
        ck_assert_msg(code == 0 || (code == 1 && strstr(output, "the process has exited")),
                      "step %d, exit %d: %s", step, code, output);
        ck_assert_int_eq(finish(&target, NULL), 128 + SIGKILL);
    }
}

static bool kill_at_zero(void *context, const char *obstacle) {
    countdown *count = context;
    if (!obstacle && --count->steps_left == 0) {
        kill(count->target.pid, SIGKILL);
        AWAIT(strstr(proc_file(count->target.pid, "status"), "State:\tZ"));
    }
    close(count->lock);
    count->lock = -1;
    return true;
}

TEST(a_death_at_any_step_is_given_as_the_reason) {
    build_victim("gcc -O2", victim_source("sharing.c"), "");
    /* While waiting for the lock, before the patch is loaded, and before it is committed. */
    for (int step = 1; step <= 3; step++) {
        countdown count = {run_victim("./victim"), .steps_left = step};
        count.lock = lock_process(count.target.pid);
        hotpatch_error *error = redirect_amid(kill_at_zero, &count);
        ck_assert_ptr_nonnull(error);
        assert_has(hotpatch_error_message(error), "has exited");
        ck_assert_int_eq(hotpatch_error_code(error), HOTPATCH_FAILED);
        ck_assert_int_eq(finish(&count.target, NULL), 128 + SIGKILL);
        hotpatch_error_free(error);
    }
}

TEST(a_race_with_exec_is_never_reported_as_a_denial) {
    compile("victim", "gcc -O2 -static -pthread %s/tests/victims/reexec.c", source_directory);
    victim target = run_victim("./victim");
    for (int round = 0; round < ROUNDS(400); round++) {
        hotpatch_error *error = redirect_amid(NULL, &(countdown){.target = target});
        ck_assert_msg(!error || hotpatch_error_code(error) != HOTPATCH_DENIED, "round %d: %s",
                      round, error ? hotpatch_error_message(error) : "");
        hotpatch_error_free(error);
    }
    ck_assert_int_eq(kill(target.pid, SIGTERM), 0);
    ck_assert_int_eq(finish(&target, NULL), 128 + SIGTERM);
}
