/* One test for each rule by which a thread counts as being in a function. In each, no other rule
 * would notice the thread. The plainer rules are in safe_point.c. */
#include "tests/support/product.h"

#include <signal.h>
#include <sys/syscall.h>

typedef struct {
    const char *probe, *function, *options, *reason;
} hiding_place;

static void await_waiter(victim *target, const char *probe) {
    tell(target, "start %s", probe);
    const char *call = format("task/%ld/syscall", ask(target, "waiter"));
    AWAIT(strstr(format(" %s", proc_file(target->pid, call)), format(" %d 0x", SYS_read)));
}

static victim start_waiting(const char *probe) {
    victim target = start_victim(victim_source("odd_stacks.c"));
    await_waiter(&target, probe);
    return target;
}

static void assert_it_blocks(const hiding_place *place) {
    victim target = start_waiting(place->probe);
    assert_has(
        ctl(4, "redirect", &target, "%s two --timeout 50ms %s", place->function, place->options),
        place->reason);
    assert_pristine(target.pid);
    tell(&target, "wake");
    assert_answer(&target, "release", 1);
    ctl(0, "redirect", &target, "%s two %s", place->function, place->options);
}

static const char *const unsearchable[] = {"huge_stack", "unmapped_stack", "unreadable_stack",
                                           "huge_stack_beneath_a_handler"};

TEST_EACH(a_stack_that_cannot_be_searched_is_unsafe, unsearchable) {
    assert_it_blocks(
        &(hiding_place){unsearchable[_i], "outer", "", "neither unwound nor searched"});
}

static const char *const false_roots[] = {"null_return_address", "lost_frame_pointer", "no_table"};

TEST_EACH(a_walk_that_ends_short_of_a_root_is_not_trusted, false_roots) {
    assert_it_blocks(&(hiding_place){false_roots[_i], "outer", "",
                                     BY_ARCH("found by a scan", "outer stayed in use")});
}

TEST(after_a_wrong_step_the_whole_stack_is_scanned) {
    assert_it_blocks(&(hiding_place){"wrong_step", "outer", "", "found by a scan"});
}

static const hiding_place restarts[] = {
    {"restart_in_function", "ends_in_syscall", "", "ends_in_syscall stayed in use"},
#ifndef __aarch64__ /* where a jump covers one instruction */
    {"restart_in_site", "early_syscall", "--immediate", "early_syscall+0x3"},
#endif
};

TEST_EACH(the_address_at_which_a_system_call_restarts_counts, restarts) {
    assert_it_blocks(&restarts[_i]);
}

#ifdef __aarch64__
static const hiding_place link_registers[] = {
    {"signed_link_register", "outer", "", "outer stayed in use"},
    {"signed_on_the_stack", "outer", "", "found by a scan"},
    {"stale_rules", "framed", "", "framed stayed in use"},
};

TEST_EACH(a_return_address_counts_in_the_link_register_and_when_signed, link_registers) {
    assert_it_blocks(&link_registers[_i]);
}
#else
/* Just after a stop the thread has not made its call again, and is rightly found outside. So there
 * is one attempt, and no thread is borrowed: the patch's memory is there from an earlier round. */
TEST(the_pc_counts_though_a_restart_would_leave_its_function) {
    victim target = start_victim(victim_source("odd_stacks.c"));
    ctl(0, "redirect", &target, "after_syscall two");
    ctl(0, "revert", &target, "after_syscall");
    await_waiter(&target, "restart_in_function");
    assert_has(ctl(4, "redirect", &target, "after_syscall two --timeout 0 --max-pause 30s"),
               "after_syscall stayed in use");
    tell(&target, "wake");
    assert_answer(&target, "release", 1);
}
#endif

TEST(a_return_address_just_past_a_function_belongs_to_it) {
    assert_it_blocks(
        &(hiding_place){"return_past_the_end", "ends_in_call", "", "ends_in_call stayed in use"});
}

static const char *const first_bytes[] = {"signal_at_first_byte", "signal_at_first_byte_unwalked"};

TEST_EACH(a_signal_at_a_functions_first_byte_belongs_to_it, first_bytes) {
    assert_it_blocks(
        &(hiding_place){first_bytes[_i], "faults_at_once", "", "faults_at_once stayed in use"});
}

TEST(a_thread_that_starts_during_the_stop_is_checked_too) {
    victim target = start_victim(victim_source("latecomer.c"));
    /* The first change maps memory, for which it borrows a thread. The second only stops them. */
    ctl(0, "redirect", &target, "stay two");
    ctl(0, "revert", &target, "stay");
    tell(&target, "start watch");
    child command = spawn("exec hotpatchctl redirect %d stay two --timeout 300ms --max-pause 5s "
                          "2>&1",
                          target.pid);
    char *output = NULL;
    int code = finish(&command, &output);
    AWAIT(ask(&target, "outcome") != 0);
    /* Now and then the new thread comes too late, and rightly finds the replacement. */
    ck_assert_msg(code == (ask(&target, "outcome") == 1 ? 4 : 0), "exit %d: %s", code, output);
}

TEST(a_blocker_that_job_control_has_stopped_is_not_let_run) {
    victim target = start_victim(victim_source("counting.c"));
    tell(&target, "start count");
    kill(target.pid, SIGSTOP);
    const char *states = format("grep -h State /proc/%d/task/*/status | sort -u", target.pid);
    AWAIT(strcmp(shell(0, "%s", states), "State:\tT (stopped)\n") == 0);
    long counts[2];
    peek(target.pid, address_of(&target, "count"), &counts[0], sizeof(long));
    assert_has(ctl(4, "redirect", &target, "count_up two --timeout 100ms"), "count_up stayed");
    peek(target.pid, address_of(&target, "count"), &counts[1], sizeof(long));
    ck_assert_int_eq(counts[0], counts[1]);
}
