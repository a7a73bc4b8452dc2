/* Processes that use io_uring, syscall user dispatch or protection keys, and kernels that say no.
 */
#include "tests/support/product.h"

#include <errno.h>
#include <hotpatch/hotpatch.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

static const char *const modes[] = {"", "--immediate"};

static victim start(void) {
    return start_victim(victim_source("kernel_features.c"));
}

static void redirect_and_revert(victim *target, const char *mode) {
    ctl(0, "redirect", target, "f g --timeout 20 %s", mode);
    assert_answer(target, "f", 2);
    ctl(0, "revert", target, "f --timeout 20 %s", mode);
    assert_answer(target, "f", 1);
}

static const char *const kernel_workers[] = {"iou-wrk", "iou-sqp"};

TEST_EACH(io_uring_workers_are_left_alone_and_finish_their_io, kernel_workers) {
    victim target = start();
    REQUIRE(ask(&target, "begin_io %d", _i) == 0, "this kernel has no io_uring");
    AWAIT(strstr(shell(0, "cat /proc/%d/task/*/comm", target.pid), kernel_workers[_i]));
    redirect_and_revert(&target, "--immediate");
    json_t *reply = ctl_json(0, "redirect", &target, "f g");
    ck_assert_int_eq(json_integer_value(json_at(reply, "change.threads")), 1);
    assert_answer(&target, "f", 2);
    assert_answer(&target, "finish_io", 5);
}

TEST(io_uring_workers_may_come_and_go_during_the_stop) {
    victim target = start();
    REQUIRE(ask(&target, "begin_io") == 0, "this kernel has no io_uring");
    tell(&target, "spin churn 2");
    for (int round = 0; round < 10; round++)
        redirect_and_revert(&target, modes[round % 2]);
    ck_assert_str_eq(tell(&target, "seen"), "0");
}

/* From now on the test's own process gets `error` for this call, if its first argument matches
 * under the mask. That imitates another kernel for the library, which then runs in this process. */
static void make_call_fail(unsigned number, unsigned argument, unsigned mask, unsigned error) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_STMT(BPF_ALU | BPF_AND, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ, argument, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    ck_assert_int_eq(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ck_assert_int_eq(
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(code), code}), 0);
}

static void imitate_linux_before_6_4(void) {
    const unsigned get_dispatch_configuration = 0x4211;
    make_call_fail(SYS_ptrace, get_dispatch_configuration, UINT32_MAX, EIO);
}

static hotpatch_error *redirect_here(const victim *target, const char *function, bool immediate) {
    hotpatch *handle = NULL;
    hotpatch_options options = {
        .size = sizeof options, .timeout_ns = 300000000, .immediate = immediate};
    ck_assert_ptr_null(hotpatch_new(&options, &handle));
    hotpatch_error *error =
        hotpatch_redirect(handle, target->pid, NULL, &(hotpatch_edit){function, "g", NULL}, 1);
    hotpatch_free(handle);
    return error;
}

static void assert_fails(hotpatch_error *error, hotpatch_code code, const char *text) {
    ck_assert_ptr_nonnull(error);
    assert_has(hotpatch_error_message(error), text);
    ck_assert_int_eq(hotpatch_error_code(error), code);
    hotpatch_error_free(error);
}

static const char *const kernels[] = {"this one", "before 6.4"};

TEST_EACH(a_process_that_dispatches_system_calls_is_refused_unharmed, kernels) {
    victim target = start();
    REQUIRE(ask(&target, "dispatch") == 0, "this kernel has no syscall user dispatch");
    if (_i == 1)
        imitate_linux_before_6_4();
    assert_fails(redirect_here(&target, "f", false), HOTPATCH_REFUSED, "syscall user dispatch");
    assert_answer(&target, "f", 1);
    assert_pristine(target.pid);
    assert_has(proc_file(target.pid, "status"), "SigBlk:\t0000000000000000");
}

TEST_EACH(a_write_from_inside_gives_way_to_a_stop_under_dispatch, kernels) {
    victim target = start();
    /* This leaves memory that the next change can use, so it needs no call to map any. */
    redirect_and_revert(&target, "");
    REQUIRE(ask(&target, "dispatch") == 0, "this kernel has no syscall user dispatch");
    if (_i == 1)
        imitate_linux_before_6_4();
    ck_assert_ptr_null(redirect_here(&target, "f", true));
    assert_answer(&target, "f", 2);
}

TEST_EACH(a_thread_that_dispatches_system_calls_is_not_parked_in_a_gate, kernels) {
    REQUIRE(prctl(59, 0, 0, 0, 0) == 0, "this kernel has no syscall user dispatch");
    victim target = start();
    ctl(0, "redirect", &target, "nap g");
    ctl(0, "revert", &target, "nap");
    tell(&target, "handle_sigsys");
    tell(&target, "spin dispatch_and_nap 4");
    if (_i == 1)
        imitate_linux_before_6_4();
    /* Without parking, a safe point is a matter of luck. */
    hotpatch_error *error = redirect_here(&target, "nap", false);
    assert_fresh(&target, error ? "1" : "2");
    if (error)
        assert_fails(error, HOTPATCH_BUSY, "stayed in use");
}

static const char *const protections[] = {"protect_with_key 1", "protect_with_key 2",
                                          "execute_only"};

TEST_EACH(code_under_a_protection_key_is_written_from_inside, protections) {
    victim target = start();
    REQUIRE(ask(&target, "%s", protections[_i]) == 0, "this machine has no protection keys");
    const char *keys =
        format("grep '^ProtectionKey' /proc/%d/smaps | grep -v ' 0$' || true", target.pid);
    const char *before = shell(0, "%s", keys);
    assert_has(ctl(0, "redirect", &target, "f g --immediate"), "threads not stopped");
    assert_answer(&target, "f", 2);
    ctl(0, "revert", &target, "f --immediate");
    assert_answer(&target, "f", 1);
    ck_assert_str_eq(shell(0, "%s", keys), before);
    if (_i < 2)
        assert_answer(&target, "key_rights", _i + 1);
}

TEST(a_stop_leaves_no_error_on_the_socket_of_a_recvmmsg) {
    victim target = start();
    tell(&target, "start receive_two");
    AWAIT(strstr(shell(0, "cat /proc/%d/task/*/syscall", target.pid), format("%d ", SYS_recvmmsg)));
    redirect_and_revert(&target, "");
    assert_answer(&target, "send_another", 1);
    assert_answer(&target, "release", 0);
}

TEST(a_kernel_that_forbids_forced_writes_is_named) {
    victim target = start();
    make_call_fail(SYS_pwrite64, 0, 0, EIO);
    assert_fails(redirect_here(&target, "f", false), HOTPATCH_DENIED, "proc_mem.force_override");
    assert_answer(&target, "f", 1);
}

TEST(a_denial_under_enforcing_selinux_is_named) {
    REQUIRE_ROOT();
    victim target = start();
    REQUIRE(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
                mount("tmpfs", "/sys/fs", "tmpfs", 0, NULL) == 0,
            "a mount namespace is not permitted here");
    shell(0, "mkdir /sys/fs/selinux && printf 0 >/sys/fs/selinux/enforce");
    make_call_fail(SYS_ptrace, PTRACE_SEIZE, UINT32_MAX, EACCES);
    hotpatch_error *error = redirect_here(&target, "f", false);
    ck_assert_ptr_nonnull(error);
    assert_lacks(hotpatch_error_message(error), "SELinux");
    hotpatch_error_free(error);
    write_file("/sys/fs/selinux/enforce", "1", 1);
    assert_fails(redirect_here(&target, "f", false), HOTPATCH_DENIED, "SELinux is enforcing");
}
