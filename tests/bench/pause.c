/* How long the target stands still. */
#include "tests/bench/bench.h"

static const char replace_work[] =
    SOURCE(static long fixed(long x) { return 10 + RUN; } HOTPATCH_REPLACE("work", fixed););

/* Lets the threads fall asleep again, and starts the victim's count. */
static void settle(long threads) {
    usleep((useconds_t)(20000 + 10 * threads));
    take_stall();
}

static void build_stalling(const char *more) {
    start_daemon();
    build_victim("gcc -O2 -g", format("%s%s", victim_source("stall.c"), more), "");
}

TEST(stall_and_window_by_threads) {
    static const struct {
        long threads;
        double stall; /* the limit, as a multiple of floor_ms() */
    } rows[] = {{1, 4}, {64, 1}, {1000, 0.5}, {10000, 0.2}};
    FILE *plot = fopen(format("%s/stall.dat", build_directory), "w");
    build_stalling("");
    build_fresh_patches(replace_work);
    puts("\nA replaced function, in ms: median (worst)\n"
         "threads | floor | stall | window | reported pause | stall of a revert | with no command "
         "| whole command");
    for (size_t i = 0; i < COUNT(rows); i++) {
        series floor = {0}, stall = {0}, window = {0}, pause = {0}, revert = {0}, noise = {0},
               whole = {0};
        victim target = start_stalling(rows[i].threads, 20, 0);
        for (int run = 0; run < RUNS; run++) {
            settle(rows[i].threads);
            record(&floor, floor_ms(target.pid));
            settle(rows[i].threads);
            outcome applied = timed("hotpatchctl apply %d fix%d.o --json", target.pid, run);
            record(&stall, take_stall());
            record(&window, reported_ms(&applied, "window"));
            record(&pause, reported_ms(&applied, "pause"));
            record(&whole, applied.time);
            ck_assert_int_eq(stalling_result(), 1010 + run);
            settle(rows[i].threads);
            timed("hotpatchctl revert %d fix%d --json", target.pid, run);
            record(&revert, take_stall());
            ck_assert_int_eq(stalling_result(), 1001);
            settle(rows[i].threads);
            usleep((useconds_t)(applied.time * 1000));
            record(&noise, take_stall());
        }
        printf("%ld | %s | %s | %s | %s | %s | %s | %s\n", rows[i].threads, against(&floor, 0),
               against(&stall, rows[i].stall * median(&floor)), against(&window, 0),
               against(&pause, 0), against(&revert, 0), against(&noise, 0), against(&whole, 0));
        fprintf(plot, "%ld %g %g %g %g\n", rows[i].threads, median(&floor), median(&stall),
                worst(&stall), median(&window));
        stop(&target);
    }
    fclose(plot);
    shell(0, "cd %s && gnuplot %s/tests/bench/stall.gnuplot", build_directory, source_directory);
}

TEST(immediate_by_threads) {
    static const long threads[] = {1, 10000};
    series stalls[COUNT(threads)] = {0};
    build_stalling("");
    puts("\n--immediate on one instruction, in ms\nthreads | stall | with no command | whole "
         "command");
    for (size_t i = 0; i < COUNT(threads); i++) {
        series noise = {0}, whole = {0};
        victim target = start_stalling(threads[i], 20, 0);
        for (int run = 0; run < RUNS; run++) {
            settle(threads[i]);
            outcome set =
                timed("hotpatchctl set %d limit+0 %d --immediate --json", target.pid, 2000 + run);
            record(&stalls[i], take_stall());
            record(&whole, set.time);
            ck_assert(json_at(set.reply, "change.threadsStopped") == json_false() &&
                      stalling_result() == 2001 + run);
            timed("hotpatchctl revert %d limit+0 --immediate", target.pid);
            settle(threads[i]);
            usleep((useconds_t)(set.time * 1000));
            record(&noise, take_stall());
        }
        printf("%ld | %s | %s | %s\n", threads[i],
               against(&stalls[i], i ? 2 * median(&stalls[0]) : 0), against(&noise, 0),
               against(&whole, 0));
        stop(&target);
    }
}

TEST(a_patch_of_a_thousand_functions) {
    series floor = {0}, stall = {0}, pause = {0};
    build_stalling(many_functions(1000));
    build_fresh_patches(format("%s%s", many_replacements(999), replace_work));
    victim target = start_stalling(1, 20, 0);
    for (int run = 0; run < RUNS; run++) {
        settle(1);
        record(&floor, floor_ms(target.pid));
        settle(1);
        outcome applied = timed("hotpatchctl apply %d fix%d.o --json", target.pid, run);
        record(&stall, take_stall());
        record(&pause, reported_ms(&applied, "pause"));
        ck_assert_int_eq(stalling_result(), 1010 + run);
        timed("hotpatchctl revert %d fix%d", target.pid, run);
    }
    printf("\n1,000 functions, in ms\nstall | reported pause\n%s | %s\n",
           against(&stall, 150 * median(&floor) > 10 ? 150 * median(&floor) : 10),
           against(&pause, 0));
}

TEST(max_pause_when_it_cannot_be_met) {
    static const double limits[] = {5, 20};
    build_stalling("");
    victim target = start_stalling(64, 20, 0);
    puts("\nA function that stays in use for a --timeout of 0.3 s, 64 threads, in ms\n--max-pause "
         "| stall");
    for (size_t i = 0; i < COUNT(limits); i++) {
        series stall = {0};
        for (int run = 0; run < RUNS; run++) {
            settle(64);
            ctl(4, "set", &target, "descend trap --timeout 0.3 --max-pause %gms", limits[i]);
            record(&stall, take_stall());
        }
        printf("%g | %s\n", limits[i], against(&stall, limits[i]));
    }
}
