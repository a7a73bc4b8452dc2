/* Whatever state a process is in, it is patched or refused with the cause, and left as found. */
#include "tests/support/product.h"

#include <errno.h>
#include <hotpatch/hotpatch.h>
#include <poll.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static const char fix[] =
    SOURCE(static long fixed(long x) { return 2; } HOTPATCH_REPLACE("f", fixed););

static victim start(void) {
    build_patch("fix", fix);
    return start_victim(victim_source("states.c"));
}

typedef enum {
    IT_ANSWERS,
    IT_CANNOT_ANSWER
} responsiveness;

static void patch_in_both_modes(victim *target, int rounds, responsiveness state) {
    for (int round = 0; round < 2 * rounds; round++) {
        const char *mode = round % 2 ? "--immediate" : "";
        ctl(0, "apply", target, "fix.o --timeout 60 %s", mode);
        if (state == IT_ANSWERS)
            assert_answer(target, "f", 2);
        ctl(0, "revert", target, "fix --timeout 60 %s", mode);
        if (state == IT_ANSWERS)
            assert_answer(target, "f", 1);
    }
}

static const char *const activities[] = {"threads", "malloc", "dlopen", "fork", "spawn"};

TEST_EACH(a_process_busy_with_threads_malloc_dlopen_or_fork_is_patched, activities) {
    victim target = start();
    tell(&target, "spin busy_with_%s 2", activities[_i]);
    tell(&target, "linger busy_with_%s", activities[_i]);
    patch_in_both_modes(&target, 10, IT_ANSWERS);
    ck_assert_str_eq(tell(&target, "seen"), "0");
}

TEST(a_process_whose_main_thread_has_gone_is_patched) {
    victim target = start();
    tell(&target, "orphan");
    AWAIT(strstr(proc_file(target.pid, "status"), "zombie"));
    patch_in_both_modes(&target, 1, IT_ANSWERS);
}

TEST(a_process_stopped_by_job_control_stays_stopped) {
    victim target = start();
    tell(&target, "spin count 2");
    kill(target.pid, SIGSTOP);
    const char *all_stopped = format("grep -h State /proc/%d/task/*/status | sort -u", target.pid);
    AWAIT(strcmp(shell(0, "%s", all_stopped), "State:\tT (stopped)\n") == 0);
    long counts[2];
    peek(target.pid, address_of(&target, "count"), &counts[0], sizeof(long));
    patch_in_both_modes(&target, 1, IT_CANNOT_ANSWER);
    ctl(0, "apply", &target, "fix.o");
    AWAIT(strcmp(shell(0, "%s", all_stopped), "State:\tT (stopped)\n") == 0);
    peek(target.pid, address_of(&target, "count"), &counts[1], sizeof(long));
    ck_assert_int_eq(counts[0], counts[1]);
    kill(target.pid, SIGCONT);
    assert_answer(&target, "f", 2);
}

TEST(a_vfork_parent_is_refused_and_released) {
    victim target = start();
    tell(&target, "start vfork");
    assert_has(ctl(4, "apply", &target, "fix.o --timeout 300ms"), "waits for a vfork child");
    assert_answer(&target, "f", 1);
    assert_answer(&target, "release", 7);
    patch_in_both_modes(&target, 1, IT_ANSWERS);
}

TEST(a_thread_that_stopped_too_late_is_released_by_the_callers_next_change) {
    victim target = start();
    const hotpatch_edit edit = {"f", "return 2", NULL};
    const hotpatch_options options = {.size = sizeof options, .timeout_ns = 50000000};
    hotpatch *handle = NULL;
    tell(&target, "start vfork");
    ck_assert_ptr_null(hotpatch_new(&options, &handle));
    const hotpatch_error *error = hotpatch_set(handle, target.pid, NULL, &edit, 1);
    ck_assert_ptr_nonnull(error);
    assert_has(hotpatch_error_message(error), "waits for a vfork child");
    fputs("release\n", target.input);
    fflush(target.input);
    AWAIT(*shell(0, "grep -s 'tracing stop' /proc/%d/task/*/status || true", target.pid));
    ck_assert_ptr_null(hotpatch_new(NULL, &handle));
    error = hotpatch_set(handle, target.pid, NULL, &edit, 1);
    ck_assert_msg(!error, "%s", error ? hotpatch_error_message(error) : "");
    char answer[8];
    ck_assert_ptr_nonnull(fgets(answer, sizeof answer, target.output));
    ck_assert_str_eq(answer, "7\n");
    assert_answer(&target, "f", 2);
}

/* Under cgroup 1 a frozen thread cannot stop for a tracer; under cgroup 2 it can, but cannot run.
 */
static const char *const freezers[][4] = {
    {"/sys/fs/cgroup/freezer", "freezer.state", "FROZEN", "THAWED"},
    {"/sys/fs/cgroup/unified", "cgroup.freeze", "1", "0"},
    {"/sys/fs/cgroup", "cgroup.freeze", "1", "0"},
};

TEST(a_frozen_process_is_refused_and_stays_frozen) {
    REQUIRE_ROOT();
    victim target = start();
    int tried = 0;
    for (size_t i = 0; i < COUNT(freezers); i++) {
        const char *group = format("%s/hotpatch-test-%d", freezers[i][0], getpid());
        if (access(format("%s/cgroup.procs", freezers[i][0]), W_OK) != 0 || mkdir(group, 0755) != 0)
            continue;
        tried++;
        char *output = shell(0,
                             "cd %s; echo %d >cgroup.procs; echo %s >%s; until grep -qsx -e FROZEN "
                             "-e 'frozen 1' freezer.state cgroup.events; do :; done;"
                             "(cd $OLDPWD; hotpatchctl apply %d fix.o --timeout 300ms; echo \"exit "
                             "$?\"); echo %s >%s; echo %d >../cgroup.procs; rmdir $PWD",
                             group, target.pid, freezers[i][2], freezers[i][1], target.pid,
                             freezers[i][3], freezers[i][1], target.pid);
        assert_has(output, "frozen");
        assert_has(output, "exit 4");
        assert_answer(&target, "f", 1);
    }
    REQUIRE(tried, "no cgroup can be made here");
    patch_in_both_modes(&target, 1, IT_ANSWERS);
}

TEST(a_traced_process_is_refused_with_its_tracers_name) {
    victim target = start();
    ck_assert_int_eq(ptrace(PTRACE_SEIZE, target.pid, 0, 0), 0);
    assert_has(ctl(4, "apply", &target, "fix.o"), format("already traced by %d (run)", getpid()));
    assert_answer(&target, "f", 1);
}

/* It lets the queue of signals empty now and then. Otherwise a thread on a slow machine goes from
 * handler to handler, and never leaves the function that it was in. */
static long storm_until_answer(pid_t pid, const child *client) {
    struct pollfd answer = {fileno(client->output), POLLIN, 0};
    long sent = 0;
    for (int burst = 1; poll(&answer, 1, 1) == 0;) {
        if (burst % 16 == 0 && !strstr(proc_file(pid, "status"), "ShdPnd:\t0000000000000000"))
            continue;
        for (int i = 0; i < 64; i++)
            sent += sigqueue(pid, SIGRTMIN, (union sigval){0}) == 0;
        burst++;
    }
    return sent;
}

TEST(no_signal_of_a_storm_is_lost) {
    enum {
        SIGNALS = 100000
    };
    build_patch("fix",
                SOURCE(static long two(long x) { return 2; } HOTPATCH_REPLACE("second", two);));
    victim target = start_victim(victim_source("chaos.c"));
    tell(&target, "spin work 1");
    tell(&target, "spin check 1 1");
    long sent = 0;
    for (int round = 0; round < 20 || sent < SIGNALS; round++) {
        child client =
            spawn("exec hotpatchctl %s %d %s --timeout 60 %s 2>&1", round % 2 ? "revert" : "apply",
                  target.pid, round % 2 ? "fix" : "fix.o", round % 4 < 2 ? "" : "--immediate");
        sent += storm_until_answer(target.pid, &client);
        char *output = NULL;
        ck_assert_msg(finish(&client, &output) == 0, "round %d: %s", round, output);
        assert_answer(&target, "state", round % 2 ? 11111 : 12111);
    }
    AWAIT(ask(&target, "signals") >= sent);
    assert_answer(&target, "signals", sent);
}

REGISTER(a_blocked_call_sees_no_spurious_eintr_but_a_real_one, 16, false) {
    build_patch("fix", fix);
    victim target = start_victim(victim_source("sleepers.c"));
    struct pollfd answer = {fileno(target.output), POLLIN, 0};
    tell(&target, "block %d", _i);
    AWAIT(strstr(proc_file(target.pid, "status"), "sleeping"));
    REQUIRE((_i != 4 && _i != 5) || poll(&answer, 1, 0) == 0, "this kernel lacks that call");
    patch_in_both_modes(&target, 2, IT_CANNOT_ANSWER);
    AWAIT(strstr(proc_file(target.pid, "status"), "sleeping"));
    ck_assert_int_eq(poll(&answer, 1, 0), 0);
    kill(target.pid, SIGUSR1);
    char line[32];
    ck_assert_str_eq(fgets(line, sizeof line, target.output), format("%d\n", EINTR));
}

TEST(a_go_program_with_small_stacks_is_patched) {
    shell(0, "CGO_ENABLED=0 go build -o victim %s/tests/victims/small_stacks.go", source_directory);
    start_daemon();
    victim target = run_victim("./victim");
    if (!IS_ARM64) /* a jump there covers one instruction */
        assert_has(ctl(3, "redirect", &target, "main.leaf main.fixed"), "preempted goroutine");
    for (int round = 0; round < 20; round++) {
        const char *mode = round % 2 ? "--immediate" : "";
        ctl(0, "redirect", &target, "main.price main.fixed --timeout 20 %s", mode);
        assert_answer(&target, "price", 2000);
        ctl(0, "revert", &target, "main.price --timeout 20 %s", mode);
        assert_answer(&target, "price", 1000);
    }
}

static const struct {
    long rule;
    const char *refusal, *why_stopped;
} filters[] = {
    {0x4000 | SYS_mmap, "forbids mmap", NULL},         /* executable mappings */
    {0x6000 | SYS_mprotect, NULL, "forbids mprotect"}, /* writable code */
    {SYS_membarrier, NULL, "forbids membarrier"},
    {SYS_restart_syscall, NULL, NULL},
    {SYS_ptrace, NULL, NULL}, /* nothing of ours */
};

TEST_EACH(a_seccomp_filter_is_asked_first, filters) {
    REQUIRE(geteuid() == 0 && strstr(proc_file(getpid(), "status"), "Seccomp:\t0"),
            "reading filters needs an unfiltered root");
    victim target = start();
    ck_assert_int_eq(ask(&target, "forbid %ld", filters[_i].rule), 0);
    tell(&target, "start sleep");
    if (filters[_i].refusal) {
        assert_has(ctl(3, "apply", &target, "fix.o"), filters[_i].refusal);
        assert_answer(&target, "f", 1);
        return;
    }
    patch_in_both_modes(&target, 1, IT_ANSWERS);
    assert_has(ctl(0, "apply", &target, "fix.o --immediate"),
               filters[_i].why_stopped ? filters[_i].why_stopped : "threads not stopped");
}

TEST(a_filter_that_cannot_be_read_is_refused_unless_overridden) {
    start_daemon_as(geteuid() == 0 ? "setpriv --bounding-set=-sys_admin hotpatchd" : "hotpatchd");
    victim target = start();
    assert_answer(&target, format("forbid %d", SYS_ptrace), 0);
    assert_has(ctl(3, "apply", &target, "fix.o"), "--ignore-seccomp");
    ctl(0, "apply", &target, "fix.o --ignore-seccomp");
    assert_answer(&target, "f", 2);
}

TEST(under_mdwe_immediate_stops_the_threads) {
    victim target = start();
    REQUIRE(ask(&target, "mdwe") == 0, "this kernel has no PR_SET_MDWE");
    tell(&target, "spin f 2");
    assert_has(ctl(0, "apply", &target, "fix.o --immediate"), "cannot write its own code");
    assert_fresh(&target, "2");
    ctl(0, "revert", &target, "fix");
    assert_pristine(target.pid);
}

TEST(real_time_threads_are_stopped_for_a_spinlock_jump) {
    victim target = start_victim(victim_source("chaos.c"));
    REQUIRE(!*shell(0, "chrt -f -p 1 %d || true", target.pid),
            "real-time scheduling is not permitted here");
    /* aarch64 has no spinlock jump, so no thread spins there. */
    assert_has(ctl(0, "redirect", &target, "second other_callee --immediate"),
               BY_ARCH("real-time threads", "threads not stopped"));
    assert_answer(&target, "state", 12111);
}

/* The second is PID 1 of its namespace. */
static const char *const confinements[] = {
    "unshare --user --map-root-user --mount --fork --kill-child sh -c 'mkdir m && mount -t tmpfs m "
    "m && cp victim m && exec m/victim'",
    "unshare --user --map-root-user --mount --pid --fork --kill-child --mount-proc ./victim",
    "unshare --user --map-root-user --fork --kill-child chroot . /victim",
};

TEST_EACH(a_process_in_its_own_namespaces_or_root_is_patched, confinements) {
    REQUIRE(!*shell(0, "unshare --user --map-root-user true || true"),
            "user namespaces are not permitted here");
    start_daemon();
    build_patch("fix", fix);
    build_victim(strstr(confinements[_i], "chroot") ? "gcc -O2 -static -DSTATIC" : "gcc -O2",
                 victim_source("states.c"), "");
    victim target = run_victim(confinements[_i]);
    target.pid =
        (pid_t)strtol(proc_file(target.pid, format("task/%d/children", target.pid)), NULL, 10);
    tell(&target, "spin f 1");
    patch_in_both_modes(&target, 1, IT_ANSWERS);
}

TEST(pid_1_is_patched) {
    REQUIRE_ROOT();
    build_patch("fix", fix);
    build_victim("gcc -O2", victim_source("states.c"), "");
    victim target = run_victim("unshare --pid --fork --kill-child --mount-proc ./victim");
    const char *inside = format("nsenter -t %s --pid --mount --wd",
                                proc_file(target.pid, format("task/%d/children", target.pid)));
    start_daemon_as(format("%s hotpatchd", inside));
    shell(0, "%s hotpatchctl apply 1 fix.o", inside);
    assert_answer(&target, "f", 2);
    /* All that this namespace holds is ours. */
    assert_has(shell(0, "%s hotpatchctl list", inside), "1    victim   fix    applied");
    assert_has(shell(5, "hotpatchctl revert 1 fix"), "another PID namespace");
    assert_answer(&target, "f", 2);
}

TEST(a_32_bit_process_is_refused) {
    /* Each lets anyone trace it, prints an empty line, waits for input and exits. */
    const char *source = BY_ARCH(
        ".globl _start; _start: mov $172, %eax; mov $0x59616d61, %ebx; mov $-1, %ecx; int $0x80;"
        "mov $4, %eax; mov $1, %ebx; push $10; mov %esp, %ecx; mov $1, %edx; int $0x80;"
        "mov $3, %eax; xor %ebx, %ebx; int $0x80; mov $1, %eax; int $0x80\n",
        ".globl _start; _start: mov r7, #172; ldr r0, =0x59616d61; mvn r1, #0; svc #0;"
        "mov r7, #4; mov r0, #10; push {r0}; mov r0, #1; mov r1, sp; mov r2, #1; svc #0;"
        "mov r7, #3; mov r0, #0; svc #0; mov r7, #1; mov r0, #0; svc #0\n");
    write_file("victim.s", source, strlen(source));
    shell(0, BY_ARCH("as --32 victim.s -o victim.o && ld -m elf_i386 victim.o -o victim",
                     "clang --target=armv7-linux-gnueabi -nostdlib -static -fuse-ld=lld victim.s "
                     "-o victim"));
    REQUIRE(strcmp(shell(0, "./victim </dev/null || true"), "\n") == 0,
            "this kernel runs no 32-bit programs");
    start_daemon();
    build_patch("fix", fix);
    victim target = run_victim("./victim");
    assert_has(ctl(3, "apply", &target, "fix.o"), "32-bit");
    ck_assert_int_eq(finish(&target, NULL), 0);
}

TEST(the_daemon_refuses_to_patch_itself) {
    child daemon = start_daemon();
    assert_has(ctl(3, "set", &daemon, "server_stop return"), "the daemon itself");
    stop_daemon(&daemon, SIGTERM);
}

TEST(a_thread_in_a_restartable_sequence_is_not_borrowed) {
    build_patch("fix", fix);
    victim target = start_victim(victim_source("rseq.c"));
    REQUIRE(ask(&target, "registered"), "this C library or kernel has no rseq");
    tell(&target, "linger sequence");
    patch_in_both_modes(&target, 15, IT_ANSWERS);
}

static const int filtered_threads[] = {2, 12};

TEST_EACH(a_thread_whose_own_filter_forbids_futex_is_not_parked, filtered_threads) {
    victim target = start_victim(victim_source("own_filter.c"));
    tell(&target, "nap_without_futex %d", filtered_threads[_i]);
    /* Without parking, a safe point is a matter of luck, and may come before parking is tried. */
    const char *output = "";
    for (int tries = 0; !strstr(output, "a seccomp filter forbids futex"); tries++) {
        ck_assert_msg(tries < 100, "%s", output);
        output =
            shell(0, "hotpatchctl redirect %d nap two --timeout 0.2 --verbose || true", target.pid);
        assert_answer(&target, "nap", strstr(output, "nap applied to") ? 2 : 1);
        ctl(0, "revert", &target, "nap --immediate");
    }
}

TEST(a_thread_without_a_filter_is_borrowed_before_one_with) {
    victim target = start_victim(victim_source("own_filter.c"));
    tell(&target, "sleep_without_mmap 1");
    ctl(0, "redirect", &target, "nap two");
    assert_answer(&target, "nap", 2);
}
