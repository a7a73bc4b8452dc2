/* The slowest request of a program with many threads. */
#include "tests/bench/bench.h"

static void rest(long threads) {
    usleep((useconds_t)(30000 + 20 * threads));
}

/* Requests that were held up are counted once they have been served. */
static double take_slowest(long threads) {
    usleep((useconds_t)(3000 + 5 * threads));
    return take_stall();
}

typedef struct {
    series floor, apply, revert, reported, noise, whole;
} figures;

static void measure(victim *target, long threads, figures *all) {
    for (int run = 0; run < RUNS; run++) {
        rest(threads);
        take_stall();
        floor_ms(target->pid);
        record(&all->floor, take_slowest(threads));
        rest(threads);
        take_stall();
        outcome applied = timed("hotpatchctl apply %d fix%d.o --json", target->pid, run);
        record(&all->apply, take_slowest(threads));
        record(&all->reported, reported_ms(&applied, "pause"));
        record(&all->whole, applied.time);
        rest(threads);
        ck_assert_int_eq(stalling_result(), 1010 + run);
        timed("hotpatchctl revert %d fix%d --json", target->pid, run);
        record(&all->revert, take_slowest(threads));
        rest(threads);
        ck_assert_int_eq(stalling_result(), 1001);
        usleep((useconds_t)(applied.time * 1000));
        record(&all->noise, take_slowest(threads));
    }
}

static void print_row(const char *title, figures *all, double floors) {
    double limit = floors * median(&all->floor);
    printf("%s | %s | %s | %s | %s | %s | %s\n", title, against(&all->floor, 0),
           against(&all->apply, limit), against(&all->revert, limit), against(&all->reported, 0),
           against(&all->noise, 0), against(&all->whole, 0));
}

#define COLUMNS "floor | apply | revert | reported pause | with no command | whole command"

TEST(the_slowest_request_of_a_pool) {
    static const struct {
        long threads, interval_us;
        double floors; /* the limit */
    } rows[] = {{64, 500, 0}, {1000, 500, 0.1}, {10000, 500, 0.05}, {1000, 20, 0}};
    start_daemon();
    build_victim("gcc -O2 -g", victim_source("pool.c"), "");
    build_fresh_patches(
        SOURCE(static long fixed(long x) { return 10 + RUN; } HOTPATCH_REPLACE("work", fixed);));
    puts("\nThe slowest request of a pool, in ms\nthreads, us between requests | " COLUMNS);
    for (size_t i = 0; i < COUNT(rows); i++) {
        figures all = {0};
        victim target = start_with_board(format("%ld %ld", rows[i].threads, rows[i].interval_us));
        measure(&target, rows[i].threads, &all);
        print_row(format("%ld, %ld", rows[i].threads, rows[i].interval_us), &all, rows[i].floors);
        stop(&target);
    }
}

TEST(the_slowest_call_of_a_function_that_64_threads_are_in) {
    figures all = {0};
    start_daemon();
    build_victim("gcc -O2 -g", victim_source("crowd.c"), "");
    build_fresh_patches(SOURCE(int usleep(unsigned); static long fixed(long x) {
        return usleep(x) + 10 + RUN;
    } HOTPATCH_REPLACE("work", fixed);));
    victim target = start_with_board("64 500");
    measure(&target, 64, &all);
    puts("\nThe slowest call of a function that sleeps for 0.5 ms, in ms\nthreads | " COLUMNS);
    print_row("64", &all, 0);
}

TEST(the_slowest_query_of_mariadb_with_1000_connections) {
    figures all = {0};
    start_daemon();
    build_victim("gcc -O2", victim_source("mariadb-load.c"), "-lmariadb");
    build_fresh_patches(patch_source("mariadb-answer.c"));
    write_file("server.log", "", 0);
    victim server = spawn("mkdir -p data/bench && exec mariadbd --no-defaults --user=$(id -un) "
                          "--datadir=$PWD/data --tmpdir=$PWD --socket=$PWD/mariadb.socket "
                          "--skip-networking --skip-grant-tables --max-connections=1100 "
                          "--innodb-log-file-size=16M >server.log 2>&1");
    AWAIT(strstr(read_file("server.log", NULL), "ready for connections"));
    start_with_board("1000");
    measure(&server, 1000, &all);
    puts("\nThe slowest query of MariaDB, at 2,000 a second, in ms\nconnections | " COLUMNS);
    print_row("1000", &all, 0);
}
