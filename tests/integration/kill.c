/* Whenever we die or fail, the target neither crashes nor hangs, and is wholly old or wholly new.
 */
#include "patch/record/record.h"
#include "tests/support/product.h"

#include <signal.h>
#include <sys/socket.h>

/* The digits are those of the victim's `state`. The last site has no gate, and is whole by itself.
 */
typedef struct {
    const char *preparation, *command;
    const char *old, *new;
} scenario;

static const scenario scenarios[] = {
    {NULL, "apply all.o", "11111", "22222"},
    {NULL, "apply all.o --immediate", "11111", "22222"},
    {NULL, "apply live.o --immediate", "11111", "22122"},
    {NULL, "redirect second other_callee", "11111", "12111"},
    {NULL, "redirect second other_callee --immediate", "11111", "12111"},
    {"apply all.o", "revert all", "22222", "11111"},
    {"apply all.o", "revert all --immediate", "22222", "11111"},
    {"redirect second other_callee", "revert second --immediate", "12111", "11111"},
    {"apply all.o", "apply next.o --replace", "22222", "31311"},
    {"apply all.o", "apply next.o --replace --immediate", "22222", "31311"},
    {NULL, "apply parked.o --timeout 60", "11111", "22111"},
};

static void build_patches(void) {
    const char *common = SOURCE(
        __attribute__((used)) static long two(long x) { return 2; }
        __attribute__((used)) static long three(long x) { return 3; });
    const char *live = SOURCE(HOTPATCH_REPLACE("first", two); HOTPATCH_REPLACE("second", two);
                              HOTPATCH_CALL("calls+6", two); HOTPATCH_IMMEDIATE("constant+0", 2););
    build_patch("live", format("%s %s", common, live));
    build_patch("all", format("%s %s %s", common, live,
                              SOURCE(
                                  HOTPATCH_REPLACE("split", two); static int load(void) {
                                      char text[32];
                                      return snprintf(text, sizeof text, "%f", 1.5) < 0;
                                  } static void unload(void) {
                                      __asm__ volatile("pxor %%xmm15, %%xmm15" ::: "xmm15");
                                  } HOTPATCH_ON_LOAD(load);
                                  HOTPATCH_ON_UNLOAD(unload);)));
    build_patch("next", format("%s %s", common,
                               SOURCE(HOTPATCH_REPLACE("first", three);
                                      HOTPATCH_REPLACE("split", three);)));
    build_patch("parked", format("%s %s", common,
                                 SOURCE(HOTPATCH_REPLACE("first", two);
                                        HOTPATCH_REPLACE("second", two); static long nap(long x) {
                                            usleep(200);
                                            return 2;
                                        } HOTPATCH_REPLACE("slow", nap);)));
}

typedef struct {
    victim process;
    long signals_sent;
} subject;

/* A sleeping thread is borrowed where there is one, else a running one. */
static subject start_subject(bool has_sleeper) {
    subject target = {run_victim("./victim"), 0};
    tell(&target.process, "spin work 1");
    tell(&target.process, has_sleeper ? "spin check 1 1" : "linger check");
    return target;
}

static child start_command(subject *target, const char *command) {
    int verb = (int)strcspn(command, " ");
    child client = spawn("exec hotpatchctl %.*s %d %s 2>&1", verb, command, target->process.pid,
                         command + verb);
    for (int i = 0; i < 20; i++, target->signals_sent++)
        ck_assert_int_eq(sigqueue(target->process.pid, SIGRTMIN, (union sigval){0}), 0);
    return client;
}

static void prepare(subject *target, const scenario *plan) {
    if (!plan->preparation)
        return;
    child client = start_command(target, plan->preparation);
    ck_assert_int_eq(finish(&client, NULL), 0);
}

/* Returns whether the change was made. */
static bool assert_unharmed(subject *target, const scenario *plan, const char *when) {
    victim *process = &target->process;
    tell(process, "seen");
    AWAIT(ask(process, "signals") == target->signals_sent);
    /* A stub that outlives its tracer may be switching while the victim reads its sites in turn. */
    const char *state = tell(process, "state");
    if (strncmp(state, plan->old, 4) != 0 && strncmp(state, plan->new, 4) != 0)
        state = tell(process, "state");
    ck_assert_msg(strncmp(state, plan->old, 4) == 0 || strncmp(state, plan->new, 4) == 0,
                  "%s, %s: state %s", plan->command, when, state);

    json_t *patches =
        json_at(ctl_json(0, "verify", process, "--timeout 60"), "processes.0.patches");
    state = tell(process, "state");
    bool is_new = strcmp(state, plan->new) == 0;
    ck_assert_msg(is_new || strcmp(state, plan->old) == 0, "%s, %s: settled on %s", plan->command,
                  when, state);
    ck_assert_uint_eq(json_array_size(patches), strcmp(state, "11111") != 0);
    if (strstr(plan->command, "next"))
        ck_assert_str_eq(text_at(patches, "0.name"), is_new ? "next" : "all");
    ctl(0, "revert", process, "--all-patches --timeout 60");
    assert_answer(process, "state", 11111);
    return is_new;
}

static void end_subject(subject *target) {
    assert_pristine(target->process.pid);
    ck_assert_int_eq(finish(&target->process, NULL), 0);
}

/* Each step gets a new victim, so that the patch is loaded anew. */
static void fault_every_step(const scenario *plan, const char *fault, bool has_sleeper,
                             int stride) {
    start_faulty_daemon();
    build_victim("gcc -O2", victim_source("chaos.c"), "");
    build_patches();
    int step = 1;
    for (int misses = 0; misses < 2; step += IS_SANITIZED ? 7 : stride) {
        subject target = start_subject(has_sleeper);
        if (strstr(plan->command, "parked"))
            tell(&target.process, "spin slow 1");
        prepare(&target, plan);
        const char *order = format("%s %d", fault, step);
        write_file("fault", order, strlen(order));
        child client = start_command(&target, plan->command);
        char *output = NULL;
        int code = finish(&client, &output);
        misses += unlink("fault") == 0;
        bool is_new = assert_unharmed(&target, plan, order);
        /* Only a killed worker leaves the outcome open. */
        if (!strstr(output, "was killed") && !strstr(output, "could not be tidied"))
            ck_assert_msg(is_new == (code == 0), "%s, %s: exit %d\n%s", plan->command, order, code,
                          output);
        end_subject(&target);
    }
    ck_assert_int_gt(step, 10);
}

TEST_EACH(the_worker_is_killed_at_every_step, scenarios) {
    fault_every_step(&scenarios[_i], "kill", _i % 2 == 0, 1);
}

TEST_EACH(every_third_step_fails_in_turn, scenarios) {
    fault_every_step(&scenarios[_i], "fail", _i % 2 == 1, 3);
}

REGISTER(every_step_fails_in_turn, COUNT(scenarios), true) {
    fault_every_step(&scenarios[_i], "fail", _i % 2 == 1, 1);
}

static void kill_workers(pid_t daemon) {
    char *children = read_file(format("/proc/%d/task/%d/children", daemon, daemon), NULL);
    for (long pid = 0; (pid = strtol(children, &children, 10)) > 0;)
        kill((pid_t)pid, SIGKILL);
}

static void kill_at_random(int kills) {
    child daemon = start_daemon();
    build_victim("gcc -O2", victim_source("chaos.c"), "");
    build_patches();
    uint64_t seed = 1;
    subject target = start_subject(true);
    int made = 0;
    useconds_t span = 8000;
    for (int round = 1; round <= kills; round++) {
        const scenario *plan = &scenarios[next_random(&seed) % COUNT(scenarios)];
        uint64_t whom = 1 + next_random(&seed) % 7;
        prepare(&target, plan);
        child client = start_command(&target, plan->command);
        usleep((useconds_t)(next_random(&seed) % span));
        if (whom & 4) /* so that it reaps no worker whose ID we are about to use */
            kill(daemon.pid, SIGSTOP);
        if (whom & 2) {
            kill(daemon.pid, SIGSTOP);
            kill_workers(daemon.pid);
        }
        kill(daemon.pid, whom & 4 ? SIGKILL : SIGCONT);
        if (whom & 1)
            kill(client.pid, SIGKILL);
        int code = finish(&client, NULL);
        if (whom & 4) {
            finish(&daemon, NULL);
            daemon = start_daemon();
        } else {
            AWAIT(!*read_file(format("/proc/%d/task/%d/children", daemon.pid, daemon.pid), NULL));
        }
        bool is_new = assert_unharmed(&target, plan, format("round %d", round));
        ck_assert(is_new || code != 0);
        /* About half of the kills come before the commit, however fast this machine is. */
        made += is_new;
        span = is_new ? span - span / 20 : span + span / 20;
        if (round % 20 == 0) {
            end_subject(&target);
            target = start_subject(round % 40 == 0);
        }
    }
    ck_assert(made > 0 && made < kills);
}

TEST(random_kills_of_client_worker_and_daemon) {
    kill_at_random(ROUNDS(300));
}

LONG_TEST(ten_thousand_random_kills) {
    kill_at_random(10000);
}

TEST(a_child_that_was_born_behind_a_self_jump_is_freed_by_the_next_command) {
    victim target = start_victim(victim_source("chaos.c"));
    tell(&target, "spin state 2");
    ctl(0, "redirect", &target, "second other_callee --immediate");
    ctl(0, "revert", &target, "second");
    /* What fork copies in the middle of a spinlock jump, without the thread that would finish it.
     */
    poke(target.pid, record_address(target.pid) + offsetof(hp_header, status.intent),
         &(uint32_t){HP_APPLYING}, sizeof(uint32_t));
    kill(target.pid, SIGSTOP);
    AWAIT(count_of(shell(0, "cat /proc/%d/task/*/stat", target.pid), ") T ") == 3);
    poke(target.pid, address_of(&target, "second"), "\xeb\xfe\x12\x34", 4);
    kill(target.pid, SIGCONT);
    assert_has(ctl(0, "verify", &target, " "), "had been cut short; it is now wholly reverted");
    assert_fresh(&target, "11111");
    assert_pristine(target.pid);
}

static const char waiting[] = SOURCE(
    OPAQUE long f(long x) {
        if (x)
            harness_wait();
        return 1;
    } OPAQUE long g(long x) { return 2; } PROBE(f) { return f(x); } PROBE(exec) {
        puts("");
        fflush(stdout);
        return execl("/bin/cat", "cat", (char *)0);
    });

/* Returns once the command waits for a safe point. */
static child start_blocked_command(victim *target) {
    tell(target, "start f 1");
    child client = spawn("exec hotpatchctl redirect %d f g --timeout 200 2>&1", target->pid);
    /* Its memory is mapped before its first attempt. */
    AWAIT(record_address(target->pid));
    return client;
}

TEST(ctrl_c_cancels_cleanly) {
    victim target = start_victim(waiting);
    child client = start_blocked_command(&target);
    char *output = NULL;
    kill(client.pid, SIGINT);
    ck_assert_int_eq(finish(&client, &output), 1);
    assert_has(output, "f was not applied");
    assert_has(output, "cancelled");
    assert_pristine(target.pid);
    tell(&target, "release");
    ck_assert_str_eq(ctl(0, "list", &target, " "),
                     format("%d (victim) has no patches\n", target.pid));
    assert_answer(&target, "f", 1);
}

TEST(a_target_that_dies_midway_is_a_clear_error) {
    victim target = start_victim(waiting);
    child client = start_blocked_command(&target);
    char *output = NULL;
    kill(target.pid, SIGKILL);
    ck_assert_int_eq(finish(&client, &output), 1);
    assert_has(output, "the process has exited");
    ck_assert_int_eq(finish(&target, NULL), 128 + SIGKILL);
}

TEST(a_target_that_calls_exec_midway_is_a_clear_error) {
    victim target = start_victim(waiting);
    child client = start_blocked_command(&target);
    char *output = NULL;
    tell(&target, "exec");
    ck_assert_int_eq(finish(&client, &output), 1);
    assert_has(output, "exec");
    ck_assert_str_eq(tell(&target, "now it echoes"), "now it echoes");
    assert_pristine(target.pid);
}

TEST(a_reused_process_id_is_never_touched) {
    REQUIRE_ROOT();
    build_victim("gcc -O2", waiting, "");
    /* In a PID namespace of our own the next ID can be chosen. The worker sleeps through the swap.
     */
    const char *script =
        "mkfifo old new; hotpatchd --socket socket 2>daemon.log & daemon=$!\n"
        "./victim <old >old.out & victim=$!; exec 3>old; echo 'start f 1' >&3\n"
        "until [ -S socket ] && [ $(wc -l <old.out) = 2 ]; do sleep 0.01; done\n"
        "hotpatchctl redirect $victim f g --timeout 200 3>&- & client=$!\n"
        "until grep -q ' r-xp 00000000 00:00 0 $' /proc/$victim/maps; do sleep 0.01; done\n"
        "worker=$(cat /proc/$daemon/task/$daemon/children)\n"
        "until kill -STOP $worker; ! grep -q 'TracerPid:.[1-9]' /proc/$victim/task/*/status; do "
        "kill -CONT $worker; done\n"
        "kill -KILL $victim; wait $victim; echo $((victim - 1)) >/proc/sys/kernel/ns_last_pid\n"
        "./victim <new >new.out & [ $! = $victim ] || exit 9; exec 4>new\n"
        "kill -CONT $worker; wait $client; echo \"exit $?\"\n"
        "grep -c ' r-xp 00000000 00:00 0 $' /proc/$victim/maps; echo f >&4\n"
        "until [ $(wc -l <new.out) = 2 ]; do sleep 0.01; done; echo \"f gives $(tail -n 1 "
        "new.out)\"\n";
    write_file("script", script, strlen(script));
    char *output = shell(0, "unshare --pid --fork --kill-child --mount-proc sh script");
    assert_has(output, "the process has exited\n");
    assert_has(output, "exit 1\n0\nf gives 1");
}

static void cycle(int cycles) {
    child daemon = start_daemon_as(
        "env ASAN_OPTIONS=quarantine_size_mb=0:thread_local_quarantine_size_kb=0 hotpatchd");
    build_victim("gcc -O2", victim_source("chaos.c"), "");
    build_patches();
    victim target = run_victim("./victim");
    tell(&target, "spin check 1 1");
    const char *patch = shell(0, "base64 -w0 all.o");
    const char *maps = NULL;
    const char *descriptors = NULL;
    long resident = 0;
    for (int round = 0; round < cycles; round++) {
        varlink link = varlink_connect();
        const char *options = round % 2 ? "{\"immediate\":true}" : "{}";
        char *calls[] = {format("{\"method\":\"io.hotpatch.Apply\",\"parameters\":{\"pid\":%d,"
                                "\"patch\":\"%s\",\"options\":%s}}",
                                target.pid, patch, options),
                         format("{\"method\":\"io.hotpatch.Revert\",\"parameters\":{\"pid\":%d,"
                                "\"allPatches\":true,\"options\":%s}}",
                                target.pid, options)};
        for (size_t i = 0; i < COUNT(calls); i++) {
            json_t *reply = varlink_call(&link, calls[i]);
            ck_assert_msg(json_is_true(json_at(reply, "parameters.change.changed")), "round %d: %s",
                          round, json_dumps(reply, 0));
            json_decref(reply);
            assert_answer(&target, "state", i ? 11111 : 22222);
            free(calls[i]);
        }
        shutdown(link.fd, SHUT_WR);
        ck_assert_ptr_null(varlink_receive(&link));
        close(link.fd);
        if (round > 1) /* the first write from inside splits the text's mapping */
            continue;
        maps = proc_file(target.pid, "maps");
        descriptors = shell(0, "ls /proc/%d/fd", daemon.pid);
        resident = resident_kb(daemon.pid);
    }
    ck_assert_str_eq(proc_file(target.pid, "maps"), maps);
    ck_assert_str_eq(shell(0, "ls /proc/%d/fd", daemon.pid), descriptors);
    ck_assert_int_le(resident_kb(daemon.pid), resident + (IS_SANITIZED ? 4096 : 64));
}

TEST(cycles_leave_no_growth) {
    cycle(ROUNDS(500));
}

LONG_TEST(ten_thousand_cycles) {
    cycle(10000);
}

TEST(edits_of_ever_new_values_reuse_their_memory) {
    victim target = start_victim(victim_source("chaos.c"));
    const char *maps = NULL;
    for (int value = 0; value < 20; value++) {
        ctl(0, "set", &target, "signals_received %d", value + 1);
        assert_answer(&target, "signals", value + 1);
        ctl(0, "revert", &target, "--all-patches");
        maps = maps ? maps : proc_file(target.pid, "maps");
    }
    ck_assert_str_eq(proc_file(target.pid, "maps"), maps);
}
