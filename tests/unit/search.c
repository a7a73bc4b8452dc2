/* A process that cannot be looked at costs the search only that process. */
#include "daemon/fleet/search.h"
#include "tests/support/product.h"

#include <signal.h>

/* No process has such an ID. */
enum {
    FIRST = 2000000000
};

static json_t *look(void *context, pid_t pid) {
    (void)context;
    if (pid == FIRST + 1)
        pause();
    if (pid == FIRST + 2)
        raise(SIGKILL);
    return json_pack("{s:s}", "seen", "yes");
}

TEST(a_look_that_hangs_or_dies_is_reported_and_the_rest_go_on) {
    json_t *pids = json_pack("[i,i,i,i]", FIRST, FIRST + 1, FIRST + 2, FIRST + 3);
    json_t *findings = search_run(&(search_job){.look = look, .timeout_ms = 500}, pids);
    ck_assert_uint_eq(json_array_size(findings), 4);
    ck_assert_str_eq(text_at(findings, "0.seen"), "yes");
    ck_assert(json_at(findings, "1.stalled") && json_at(findings, "2.stalled"));
    ck_assert_str_eq(text_at(findings, "3.seen"), "yes");
}
