/* Two requests never change one process at once, whichever /proc their daemons see. */
#include "tests/support/product.h"

#include <fcntl.h>
#include <sys/file.h>

#define OWN_PROC "unshare --mount --mount-proc"

static pid_t only_child(pid_t pid) {
    return (pid_t)strtol(proc_file(pid, format("task/%d/children", pid)), NULL, 10);
}

/* Each daemon has a mount of /proc to itself. A victim's `launcher` may give it a PID namespace,
 * and then the second daemon runs in there. */
static const struct {
    const char *launcher;
    bool has_pid_namespace;
} places[] = {
    {"", false},
    {"chroot .", false},
    {"unshare --pid --fork --kill-child --mount-proc", true},
    {"unshare --pid --fork --kill-child", true},
};

static void start_daemon_on(const char *name, const char *prefix) {
    spawn("exec %s " OWN_PROC " setpriv --pdeathsig KILL hotpatchd --socket $PWD/%s "
          "--store $PWD/%s.store 2>%s.log",
          prefix, name, name, name);
    AWAIT(access(name, F_OK) == 0);
}

/* The request keeps the lock while it waits for a safe point that never comes. */
static void keep_locked(pid_t pid) {
    varlink link = varlink_connect();
    json_t *reply = varlink_call(
        &link,
        format("{\"method\":\"io.hotpatch.Redirect\",\"more\":true,\"parameters\":{\"pid\":%d,"
               "\"edits\":[{\"site\":\"count_up\",\"value\":\"two\"}],"
               "\"options\":{\"timeoutSeconds\":100}}}",
               pid));
    /* On a loaded machine, the first obstacle may be a thread that was slow to stop. */
    ck_assert_str_ne(text_at(reply, "parameters.waiting"), "");
}

TEST_EACH(daemons_with_different_mounts_of_proc_exclude_each_other, places) {
    REQUIRE(!*shell(0, OWN_PROC " true || true"), "mounting /proc is not permitted here");
    build_victim("gcc -O2 -static", victim_source("counting.c"), "");
    victim target = run_victim(format("%s ./victim", places[_i].launcher));
    bool is_nested = places[_i].has_pid_namespace;
    pid_t pid = is_nested ? only_child(target.pid) : target.pid;
    const char *inside = is_nested ? format("nsenter -t %d --pid", pid) : "";
    tell(&target, "start count");
    start_daemon_on("socket", "");
    start_daemon_on("inner", inside);
    keep_locked(pid);
    /* LeakSanitizer needs a /proc of its own PID namespace. */
    assert_has(shell(4,
                     "ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 %s hotpatchctl --socket inner set "
                     "%d count 0 --timeout 20ms",
                     inside, is_nested ? 1 : pid),
               "another hotpatch request");
}

TEST(locks_that_any_user_can_take_hold_up_no_request) {
    victim target = start_victim(victim_source("counting.c"));
    const char *const public_files[] = {".", "status", "stat", "task"};
    for (size_t i = 0; i < COUNT(public_files); i++)
        ck_assert_int_eq(
            flock(open(format("/proc/%d/%s", target.pid, public_files[i]), O_RDONLY), LOCK_EX), 0);
    ck_assert_int_eq(flock(open("victim", O_RDONLY), LOCK_EX), 0);
    ctl(0, "redirect", &target, "count_up two");
}
