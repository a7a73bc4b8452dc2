/* A patch among exceptions, cancellation, backtraces and debuggers; its hooks and shadow fields. */
#include "tests/support/product.h"

static const char throwing[] = "#include <stdexcept>\n" SOURCE(
    struct Own : std::runtime_error { Own() : runtime_error("own") {} };
    inline long &shared_count() { static long count; return count; }
    extern "C" OPAQUE long thrower(long x) { if (x == 1) throw Own(); return shared_count() += 100; }
    extern "C" OPAQUE long f(long x) { return thrower(x) + 1000; }
    PROBE(f) { try { return f(x) + 0; } catch (const Own &) { return -1; } catch (const std::exception &) { return -2; } }
    PROBE(count) { return thrower(0); });

static const char *const cxx_builds[][2] = {{"g++ -O2", "g++ -O2 -fPIC"},
                                            {"g++ -O2", "clang++ -O2 -fPIC"},
                                            {"g++ -O2 -static", "g++ -O2 -fPIC"},
                                            {"g++ -O0 -no-pie", "g++ -O0 -fPIC"}};

TEST_EACH(a_patch_throws_catches_and_lets_exceptions_pass, cxx_builds) {
    victim target = start_victim_with(cxx_builds[_i][0], throwing, "");
    build_patch_with("fix", cxx_builds[_i][1], "#include <stdexcept>\n#include <string>\n" SOURCE(
        struct Own : std::runtime_error { Own() : runtime_error("own") {} };
        inline long &shared_count() {
        static long count;
        return count; }
        extern "C" long thrower(long);
        static std::string greeting(getpid() ? "constructed" : "");
        struct Guard { ~Guard() { shared_count()++;
}
}
;
static long fixed(long x) {
    Guard guard;
    if (x == 2)
        throw std::runtime_error("patch");
    if (x == 3)
        throw Own();
    if (x == 4)
        try {
            thrower(1);
        } catch (const Own &) {
            return (long)greeting.size();
        }
    return thrower(x);
}
HOTPATCH_REPLACE("f", fixed);));
ctl(0, "apply", &target, "fix.o");
assert_answer(&target, "f 1", -1);
assert_answer(&target, "f 2", -2);
assert_answer(&target, "f 3", -1);
assert_answer(&target, "f 4", 11);
assert_answer(&target, "count", 104);
ctl(0, "revert", &target, "fix");
ctl(0, "apply", &target, "fix.o");
assert_answer(&target, "f 3", -1);
}

TEST(an_exception_passes_a_wrapper_and_the_displaced_call_beneath_it) {
    victim target = start_victim_with(
        "g++ -O2",
        SOURCE(
            extern "C" OPAQUE long thrower(long x) { throw x; } extern "C" {
                ASSEMBLY(f, "push rbx; .cfi_def_cfa_offset 16; .cfi_offset 3, -16; call thrower; "
                            "pop rbx; .cfi_def_cfa_offset 8; ret");
            } PROBE(f) {
                try {
                    return f(x);
                } catch (long thrown) {
                    return -thrown;
                }
            }),
        "");
    build_patch("fix", SOURCE(static long (*old)(long); static long more(long x) {
                    return old(x + 1) + 1;
                } HOTPATCH_WRAP("f", more, old);));
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "f 5", -6);
}

static const char *const cancel_builds[] = {"gcc -O2", "g++ -O2"};

TEST_EACH(a_thread_is_cancelled_inside_a_patch, cancel_builds) {
    victim target = start_victim_with(
        cancel_builds[_i],
        SOURCE(
            static long cleaned; OPAQUE long f(long x) {
                if (x < 0)
                    pause();
                return 0;
            } static void clean(void *unused) { cleaned++; } static void *run(void *unused) {
                pthread_cleanup_push(clean, 0);
                f(0);
                pthread_cleanup_pop(0);
                return 0;
            } PROBE(cancel) {
                pthread_t thread;
                void *result;
                pthread_create(&thread, 0, run, 0);
                pthread_cancel(thread);
                pthread_join(thread, &result);
                return cleaned * 10 + (result == PTHREAD_CANCELED);
            }),
        "");
    build_patch("fix", SOURCE(static long fixed(long x) {
                    for (;;)
                        pause();
                } HOTPATCH_REPLACE("f", fixed);));
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "cancel", 11);
}

TEST(backtrace_walks_through_a_patch) {
    victim target = start_victim("#include <execinfo.h>\n" SOURCE(
        OPAQUE long depth(void) {
            void *frames[64];
            return backtrace(frames, 64);
        } OPAQUE long f(long x) { return depth() + 1000; } PROBE(f) { return f(x) + 0; }));
    victim unpatched = run_victim("./victim");
    build_patch("fix", SOURCE(long depth(void); static long fixed(long x) {
                    return depth() + 2000;
                } HOTPATCH_REPLACE("f", fixed);));
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "f", ask(&unpatched, "f") + 1000);
}

TEST(gdb_shows_the_patchs_function_names) {
    victim target = start_victim(SOURCE(
        OPAQUE long f(long x) { return 1; } OPAQUE long g(long x) { return f(x) + 1; } PROBE(g) {
            return g(x) + 1;
        }));
    build_patch("first", SOURCE(static long first_fix(long x) {
                    harness_wait();
                    return 2;
                } HOTPATCH_REPLACE("f", first_fix);));
    build_patch("second", SOURCE(long f(long); static long second_fix(long x) {
                    return f(x) + 5;
                } HOTPATCH_REPLACE("g", second_fix);));
    ctl(0, "apply", &target, "first.o");
    ctl(0, "apply", &target, "second.o");
    tell(&target, "start g");
    char *trace = shell(0,
                        "gdb -nx -batch -p %d -ex 'thread apply 2 bt' | grep '^#' | sed 's/.* in "
                        "//; s/ .*//' | tr '\\n' ' '",
                        target.pid);
    assert_has(trace, "harness_wait first_fix second_fix ");
    assert_has(trace, "probe_g harness_run_once");
    assert_lacks(trace, "??");
    assert_answer(&target, "release", 8);
}

static const char hooked[] = SOURCE(
    long log_of_hooks, verdict; OPAQUE long f(long x) {
        if (x)
            harness_wait();
        return 1;
    } PROBE(f) { return f(x); } PROBE(log) { return log_of_hooks; } PROBE(verdict) {
        return verdict = x;
    } PROBE(churn) {
        void *blocks[8];
        errno = 5;
        for (int i = 0; i < 8; i++)
            blocks[i] = malloc(2000 + 900 * i);
        for (int i = 0; i < 8; i++) {
            __asm__ volatile("" ::"r"(blocks[i]));
            free(blocks[i]);
        }
        for (int i = 0; i < 30; i++)
            __asm__ volatile("");
        return errno;
    });

static const char with_hooks[] = SOURCE(
    extern long log_of_hooks, verdict; long f(long); static long *state; static int load(void) {
        log_of_hooks = log_of_hooks * 10 + f(0);
        state = malloc(5000);
        *state = 2;
        errno = 77;
        return (int)verdict;
    } static void unload(void) {
        log_of_hooks = log_of_hooks * 10 + 2 + f(0);
        free(state);
    } static long fixed(long x) { return *state; } HOTPATCH_REPLACE("f", fixed);
    HOTPATCH_ON_LOAD(load); HOTPATCH_ON_UNLOAD(unload););

TEST(hooks_run_before_the_commit_and_after_the_revert) {
    victim target = start_victim(hooked);
    build_patch("fix", with_hooks);
    assert_has(shell(0, "hotpatchctl inspect fix.o"), "unload hook  unload");
    ctl(0, "apply", &target, "fix.o --dry-run");
    assert_answer(&target, "log", 0);
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "f", 2);
    ctl(0, "revert", &target, "fix");
    assert_answer(&target, "log", 13);
    /* A commit that does not happen takes back what the load hook did. */
    tell(&target, "start f 1");
    ctl(4, "apply", &target, "fix.o --timeout 0");
    assert_answer(&target, "log", 1313);
}

TEST(a_failing_load_hook_cancels_the_patch) {
    victim target = start_victim(hooked);
    build_patch("fix", with_hooks);
    tell(&target, "verdict 12");
    assert_has(ctl(3, "apply", &target, "fix.o"), "load hook failed, returning 12");
    assert_answer(&target, "f", 1);
    assert_has(ctl(0, "list", &target, " "), "no patches");
    assert_answer(&target, "log", 1);
    assert_pristine(target.pid);
}

TEST(hooks_may_allocate_in_a_process_that_is_busy_in_malloc) {
    victim target = start_victim(hooked);
    build_patch("fix", with_hooks);
    tell(&target, "spin churn 2");
    tell(&target, "linger churn");
    for (int round = 0; round < 10; round++) {
        ctl(0, "apply", &target, "fix.o --timeout 60");
        assert_lacks(ctl(0, "revert", &target, "fix --timeout 60"), "unload hook");
    }
    ck_assert_str_eq(tell(&target, "seen"), "5");
}

TEST(shadow_fields_outlive_the_patch_that_attached_them) {
    victim target = start_victim(SOURCE(
        static char objects[1000];
        OPAQUE long visit(char *object) { return 0; } PROBE(visit) { return visit(&objects[x]); }));
    build_patch("first", "#include <hotpatch/shadow.h>\n" SOURCE(static long count(char *object) {
                    return ++*(long *)hotpatch_shadow_attach(object, 1, sizeof(long));
                } HOTPATCH_REPLACE("visit", count);));
    build_patch("second", "#include <hotpatch/shadow.h>\n" SOURCE(static long take(char *object) {
                    long *field = hotpatch_shadow_find(object, 1), value = field ? *field : -1;
                    hotpatch_shadow_detach(object, 1);
                    return hotpatch_shadow_find(object, 2) ? 99 : value;
                } HOTPATCH_REPLACE("visit", take);));
    ctl(0, "apply", &target, "first.o");
    assert_answer(&target, "visit 1", 1);
    assert_answer(&target, "visit 1", 2);
    assert_answer(&target, "visit 2", 1);
    ctl(0, "apply", &target, "second.o --replace");
    assert_answer(&target, "visit 1", 2);
    assert_answer(&target, "visit 1", -1);
    assert_answer(&target, "visit 2", 1);
}

static const char *const strict_compilers[] = {"gcc -std=c11", "clang -std=c11", "g++ -std=c++11",
                                               "clang++ -std=c++11"};

TEST_EACH(the_headers_compile_without_warnings, strict_compilers) {
    start_daemon();
    build_patch_with(
        "fix", format("%s -O2 -Wall -Wextra -Wpedantic -Wconversion -Werror", strict_compilers[_i]),
        "#include <hotpatch/shadow.h>\n#include <hotpatch/hotpatch.h>\n" SOURCE(
            static long (*old)(long);
            static long fixed(long x) { return old(x); } HOTPATCH_INFO("a", "b");
            HOTPATCH_WRAP("f", fixed, old); HOTPATCH_DATA("v", -1);
            HOTPATCH_PAIR("p", &old, fixed);));
    ck_assert_uint_eq(
        json_array_size(json_at(json_loads(shell(0, "hotpatchctl inspect --json fix.o"), 0, NULL),
                                "parameters.patch.sites")),
        3);
}

static const char *const waits[] = {
    "static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; pthread_mutex_lock(&lock); "
    "pthread_mutex_lock(&lock);",
    "static pthread_mutex_t lock; static pthread_cond_t never; pthread_mutex_lock(&lock); "
    "pthread_cond_wait(&never, &lock);",
    "int ends[2]; static char full[1 << 20]; if (!pipe(ends)) while (write(ends[1], full, sizeof "
    "full) > 0) {}",
    "char line[8]; if (fgets(line, sizeof line, stdin)) abort();",
    "sleep(1000);",
};

TEST_EACH(hooks_run_wherever_the_only_thread_waits, waits) {
    victim target = start_victim(
        format("%s PROBE(wait) { puts(\"\"); fflush(stdout); %s return 0; }", hooked, waits[_i]));
    build_patch("fix", with_hooks);
    tell(&target, "wait");
    AWAIT(strstr(proc_file(target.pid, "status"), "sleeping"));
    ctl(0, "apply", &target, "fix.o");
    long log = 0;
    peek(target.pid, address_of(&target, "log_of_hooks"), &log, sizeof log);
    ck_assert_int_eq(log, 1);
}

TEST(unwind_tables_are_registered_after_an_attempt_that_found_no_thread) {
    /* Within qsort's callback, the only thread is no place to call the unwinder from. */
    victim target = start_victim_with("g++ -O2",
                                      format("%s %s", throwing,
                                             SOURCE(
                                                 static int compare(const void *, const void *) {
                                                     char line[2];
                                                     puts("");
                                                     fflush(stdout);
                                                     return read(0, line, 2) < 0;
                                                 } PROBE(sort) {
                                                     char letters[] = "ab";
                                                     qsort(letters, 2, 1, compare);
                                                     return 0;
                                                 })),
                                      "");
    build_patch("fix", SOURCE(long thrower(long); static long fixed(long x) {
                    return thrower(x) + 1;
                } HOTPATCH_REPLACE("f", fixed);));
    tell(&target, "sort");
    assert_has(ctl(4, "apply", &target, "fix.o --timeout 0"),
               "cannot register the patch's unwind tables");
    tell(&target, "x");
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "f 1", -1);
}
