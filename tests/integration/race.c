/* Rewrites under threads that are executing those very bytes. */
#include "tests/support/product.h"

#include <sched.h>
#include <sys/wait.h>

/* Enough for a wrong sequence to lose the race, as a test below shows. */
enum {
    QUICK_REWRITES = 2000
};

typedef struct {
    int atomic_words, spinlock_jumps, stops;
    bool is_harmed;
} tally;

static bool has_two_processors(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) >= 2;
}

static bool has_died(const victim *target) {
    siginfo_t status = {0};
    return waitid(P_PID, (id_t)target->pid, &status, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           status.si_pid;
}

static void count_reply(json_t *reply, tally *counts) {
    json_t *change = json_at(reply, "parameters.change");
    const char *sequence = change ? text_at(change, "sites.0.sequence") : "";
    counts->is_harmed = counts->is_harmed || !change;
    if (json_is_true(json_at(change, "threadsStopped")))
        counts->stops++;
    else if (strcmp(sequence, "atomic-word") == 0)
        counts->atomic_words++;
    else if (strcmp(sequence, "spinlock-jump") == 0)
        counts->spinlock_jumps++;
}

/* Stops early once the victim has died. */
static tally rewrite(victim *target, int rewrites) {
    long destination = ask(target, "generate");
    long sites = ask(target, "count");
    tally counts = {0};
    tell(target, "choose 0");
    assert_answer(target, "pin 1", 0);
    tell(target, "spin run 2");
    assert_answer(target, "pin 0", 0);
    varlink link = varlink_connect();
    for (long index = 0; index < sites && !counts.is_harmed; index++) {
        long site = ask(target, "choose %ld", index);
        const char *calls[] = {
            format("{\"method\":\"io.hotpatch.Redirect\",\"parameters\":{\"pid\":%d,\"edits\":[{"
                   "\"site\":\"%#lx\","
                   "\"value\":\"%#lx\"}],\"options\":{\"immediate\":true}}}",
                   target->pid, site, destination),
            format(
                "{\"method\":\"io.hotpatch.Revert\",\"parameters\":{\"pid\":%d,\"allPatches\":true,"
                "\"options\":{\"immediate\":true}}}",
                target->pid)};
        for (long round = 0; round < (rewrites / sites / 2 + 1) * 2 && !counts.is_harmed; round++)
            count_reply(varlink_call(&link, calls[round % 2]), &counts);
        counts.is_harmed = counts.is_harmed || has_died(target);
    }
    return counts;
}

static void race(int rewrites) {
    REQUIRE(has_two_processors(), "a race needs two processors");
    victim target = start_victim(victim_source("race.c"));
    tally counts = rewrite(&target, rewrites);
    ck_assert_msg(!counts.is_harmed, "%s", shell(0, "tail -n 3 daemon.log"));
    ck_assert_str_eq(tell(&target, "seen"), "1 2");
    ck_assert_int_ge(counts.atomic_words + counts.spinlock_jumps + counts.stops, rewrites);
    ck_assert_int_gt(counts.atomic_words, rewrites / 5);
    ck_assert(IS_ARM64 ? counts.spinlock_jumps == 0 : counts.spinlock_jumps > rewrites / 5);
    /* Only an entry on the last byte of a word has no sequence. */
    ck_assert_int_lt(counts.stops, rewrites / 10);
    assert_pristine(target.pid);
}

TEST(threads_see_only_the_old_or_the_new_result) {
    race(IS_SANITIZED ? QUICK_REWRITES / 4 : QUICK_REWRITES);
}

LONG_TEST(ten_thousand_live_rewrites) {
    race(10000);
}

TEST(the_race_is_lost_with_byte_by_byte_stores) {
    REQUIRE(has_two_processors(), "a race needs two processors");
    start_faulty_daemon();
    write_file("fault", "bytewise 0", 10);
    victim target = start_victim(victim_source("race.c"));
    ck_assert(rewrite(&target, QUICK_REWRITES).is_harmed);
    int end = finish(&target, NULL);
    ck_assert_msg(end > 128, "the victim ended with %d, not by a signal", end);
}

/* On arm64 these lie just before and behind the end of a page. */
TEST(a_site_across_two_pages_is_written_at_a_safe_point_too) {
    victim target = start_victim(victim_source("race.c"));
    long destination = ask(&target, "generate");
    tell(&target, "choose 0");
    tell(&target, "spin run 2");
    for (long index = 32; index < 38; index++) {
        long site = ask(&target, "choose %ld", index);
        json_t *reply = ctl_json(0, "redirect", &target, "%#lx %#lx", site, destination);
        ck_assert_str_eq(text_at(reply, "change.sites.0.sequence"),
                         BY_ARCH("spinlock-jump", "atomic-word"));
        ck_assert(json_is_true(json_at(reply, "change.threadsStopped")));
        assert_fresh(&target, "2");
        ctl(0, "revert", &target, "--all-patches");
        assert_fresh(&target, "1");
    }
}
