/* Debian's own Redis and nginx. */
#include "tests/support/servers.h"
#include "tests/bench/bench.h"

#include <signal.h>
#include <sys/wait.h>

TEST(a_whole_apply_on_redis_against_gdb) {
    series served = {0}, private = {0}, debugger = {0};
    start_daemon();
    build_fresh_patches(patch_source("count-redis.c"));
    for (int run = 0; run < RUNS; run++) {
        victim server = start_redis();
        record(&served, timed("hotpatchctl apply %d fix0.o", server.pid).time);
        ctl(0, "revert", &server, "fix0");
        if (access(PROTO_DEFAULT_SOCKET, F_OK) != 0) {
            unsetenv("HOTPATCH_SOCKET");
            record(&private, timed("hotpatchctl apply %d fix1.o", server.pid).time);
            setenv("HOTPATCH_SOCKET", "socket", 1);
            ctl(0, "revert", &server, "fix1");
        }
        const char *script = "set *(char *)incrCommand = 0xe9\n"
                             "set *(int *)((char *)incrCommand + 1) = (char *)decrCommand - (char "
                             "*)incrCommand - 5\n";
        write_file("jump.gdb", script, strlen(script));
        record(&debugger, timed("gdb -batch -nx -p %d -x jump.gdb", server.pid).time);
        assert_has(redis("incr counter"), "-1");
        stop(&server);
    }
    printf("\nThe whole command on Redis, in ms\ngdb | hotpatchctl apply | the same with a private "
           "daemon\n%s | %s | %s\n",
           against(&debugger, 0), against(&served, median(&debugger) / 50),
           private.count ? against(&private, median(&debugger) / 50) : "");
}

/* With `patching`, applies and reverts ten times a second for as long as the load runs. */
static char *under_load(const victim *server, const char *command, bool patching, size_t *changes) {
    child load = spawn("exec %s 2>&1", command);
    char *report = NULL;
    for (siginfo_t ended = {0}; !ended.si_pid;
         waitid(P_PID, (id_t)load.pid, &ended, WEXITED | WNOHANG | WNOWAIT)) {
        usleep(100000);
        if (patching) {
            size_t change = (*changes)++;
            timed("hotpatchctl %s %d fix%zu%s", change % 2 ? "revert" : "apply", server->pid,
                  change / 2 % RUNS, change % 2 ? "" : ".o");
        }
    }
    ck_assert_int_eq(finish(&load, &report), 0);
    return report;
}

static void compare_latency(const char *name, const victim *server, const char *load,
                            double (*longest)(const char *report)) {
    series latencies[2] = {0};
    size_t changes = 0;
    for (int run = 0; run < 2 * RUNS; run++)
        record(&latencies[run % 2], longest(under_load(server, load, run % 2, &changes)));
    printf("\n%s: the slowest request of a run, in ms; none failed\nleft alone | during %zu "
           "applies and reverts\n%s | %s\n",
           name, changes, against(&latencies[0], 0), against(&latencies[1], 0));
}

/* Each request adds one to the counter. The last field of the report is the longest. */
static double slowest_of_redis(const char *report) {
    ck_assert_int_eq(strtol(redis("getdel counter"), NULL, 10), 150000);
    return strtod(strrchr(report, ',') + 2, NULL);
}

TEST(latency_of_redis) {
    start_daemon();
    build_fresh_patches(patch_source("count-redis.c"));
    victim server = start_redis();
    compare_latency(
        "Redis", &server,
        format("redis-benchmark -h 127.0.0.1 -p %d --csv -c 20 -n 150000 incr counter", redis_port),
        slowest_of_redis);
}

static double slowest_of_wrk(const char *report) {
    char *unit = strstr(report, "Latency") + strlen("Latency");
    double longest = 0;
    assert_lacks(report, "Socket errors");
    assert_lacks(report, "Non-2xx");
    for (int column = 0; column < 3; column++) /* the mean, the deviation, the longest */
        longest = strtod(unit + strcspn(unit, " "), &unit);
    return longest * (*unit == 'u' ? 1e-3 : *unit == 'm' ? 1 : 1e3);
}

TEST(latency_of_nginx) {
    int port = free_port();
    const char *settings =
        format("daemon off; master_process off; pid nginx.pid; events {}\n"
               "http { access_log off; client_body_temp_path t; proxy_temp_path t; "
               "fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;\n"
               "keepalive_requests 100000000; server { listen 127.0.0.1:%d; return 200; } }\n",
               port);
    write_file("nginx.conf", settings, strlen(settings));
    start_daemon();
    build_fresh_patches(patch_source("count-nginx.c"));
    victim server = spawn("exec nginx -p \"$PWD\" -e nginx.log -c nginx.conf");
    AWAIT(access("nginx.pid", F_OK) == 0);
    compare_latency("nginx", &server, format("wrk -t1 -c20 -d2s http://127.0.0.1:%d/", port),
                    slowest_of_wrk);
}
