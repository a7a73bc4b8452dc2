/* What the library does to the program that calls it. */
#include "tests/support/product.h"

#include <hotpatch/hotpatch.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>

#define PROGRAM victim_source("one_or_two.c")

typedef struct {
    cpu_set_t processors;
    int timer_slack;
    bool blocks_child_signal;
} settings;

static settings current_settings(void) {
    settings now = {.timer_slack = prctl(PR_GET_TIMERSLACK)};
    sigset_t blocked;
    ck_assert_int_eq(sched_getaffinity(0, sizeof now.processors, &now.processors), 0);
    ck_assert_int_eq(sigprocmask(SIG_BLOCK, NULL, &blocked), 0);
    now.blocks_child_signal = sigismember(&blocked, SIGCHLD);
    return now;
}

static bool note_settings(void *noted, const char *obstacle) {
    (void)obstacle;
    *(settings *)noted = current_settings();
    return true;
}

static void assert_settings_are(const settings *expected) {
    settings now = current_settings();
    ck_assert(CPU_EQUAL(&now.processors, &expected->processors));
    ck_assert_int_eq(now.timer_slack, expected->timer_slack);
    ck_assert_int_eq(now.blocks_child_signal, expected->blocks_child_signal);
}

TEST(the_caller_leaves_a_busy_targets_processor_and_gets_its_settings_back) {
    ck_assert_int_eq(prctl(PR_SET_TIMERSLACK, 70000), 0);
    settings before = current_settings();
    settings during = before;
    int targets_processor = sched_getcpu();
    build_victim("gcc -O2", PROGRAM, "");
    victim target = run_victim(format("taskset -c %d ./victim", targets_processor));
    tell(&target, "spin f 1");
    hotpatch *handle = NULL;
    hotpatch_options options = {
        .size = sizeof options, .progress = note_settings, .context = &during};
    ck_assert_ptr_null(hotpatch_new(&options, &handle));

    ck_assert_ptr_null(
        hotpatch_redirect(handle, target.pid, NULL, &(hotpatch_edit){"f", "g", NULL}, 1));
    assert_answer(&target, "f", 2);
    bool shared_it = CPU_ISSET((size_t)targets_processor, &during.processors);
    bool had_no_other = CPU_COUNT(&before.processors) == 1;
    ck_assert_int_eq(shared_it, had_no_other);
    ck_assert_int_lt(during.timer_slack, before.timer_slack);
    assert_settings_are(&before);

    hotpatch_error *refusal =
        hotpatch_redirect(handle, target.pid, NULL, &(hotpatch_edit){"missing", "g", NULL}, 1);
    ck_assert_ptr_nonnull(refusal);
    assert_settings_are(&before);
    hotpatch_error_free(refusal);
    hotpatch_free(handle);
}
