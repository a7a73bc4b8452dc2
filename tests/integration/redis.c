/* Debian's own redis-server, under load. */
#include "tests/support/servers.h"

#include <netinet/in.h>

static long counter(void) {
    return strtol(redis("get counter"), NULL, 10);
}

/* Each of the benchmark's requests adds one to the counter, so a lost one shows. */
static void patch_under_load(const char *question, const char *before, const char *after) {
    enum {
        REQUESTS = 20000
    };
    start_daemon();
    victim server = start_redis();
    char *digest = redis("debug digest");
    int cycles = 0;
    for (long expected = REQUESTS; cycles < 10; expected += REQUESTS) {
        child load =
            spawn("exec redis-benchmark -h 127.0.0.1 -p %d -q -c 20 -n %d incr counter 2>&1",
                  redis_port, REQUESTS);
        AWAIT(counter() > expected - REQUESTS);
        for (; counter() < expected; cycles++) {
            const char *mode = cycles % 2 ? "--immediate" : "";
            ctl(0, "apply", &server, "fix.o %s", mode);
            assert_has(redis(question), after);
            ctl(0, "verify", &server, " ");
            ctl(0, "revert", &server, "fix %s", mode);
            assert_has(redis(question), before);
        }
        char *report = NULL;
        ck_assert_int_eq(finish(&load, &report), 0);
        assert_lacks(report, "rror");
        ck_assert_int_eq(counter(), expected);
    }
    redis("del counter");
    ck_assert_str_eq(redis("debug digest"), digest);
    assert_has(redis("info server"), format("process_id:%d\r", server.pid));
    assert_has(redis("info stats"), "total_error_replies:0\r");
    assert_pristine(server.pid);
}

TEST(a_redis_command_is_patched_under_load) {
    build_patch("fix", patch_source("redis-commands.c"));
    patch_under_load("echo stock", "stock", "patched");
}

TEST(a_libc_function_is_patched_in_redis_under_load) {
    build_patch("fix", patch_source("redis-libc.c"));
    patch_under_load("info cpu", "used_cpu_sys_children:0.0", "used_cpu_sys_children:4242.0");
}

/* Sends an inline command with a value of this size, then `end`, and returns the reply. */
static char *long_inline_request(size_t size, const char *end) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)redis_port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    dprintf(fd, "append key %0*d", (int)size, 0);
    /* The limit applies only to an unfinished line, so Redis must read the value before the end. */
    if (*end)
        AWAIT(strstr(redis("client list"), format(" qbuf=%zu ", size + strlen("append key "))));
    dprintf(fd, "%s", end);
    char *line = calloc(256, 1);
    ck_assert_int_gt(read(fd, line, 255), 0);
    close(fd);
    return line;
}

TEST(a_compiled_in_limit_of_redis_is_changed) {
    start_daemon();
    victim server = start_redis();
    assert_has(long_inline_request(65530, ""), "too big inline request");
    ctl(0, "set", &server, "%s %d --expect 65536 --name inline-limit",
        find_site(&server, "processInlineBuffer", "immediate",
                  BY_ARCH(", 0x10000\n", ", #0x10, lsl #12\n")),
        BY_ARCH(1000000, 1 << 20));
    assert_has(long_inline_request(200000, "\r\n"), ":200000");
    ctl(0, "revert", &server, "inline-limit");
    assert_has(long_inline_request(65530, ""), "too big inline request");
    assert_pristine(server.pid);
}
