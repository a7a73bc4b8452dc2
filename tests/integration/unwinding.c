/* Exceptions, cancellation and backtraces through a patch, with each kind of unwinder. */
#include "tests/support/product.h"

#define LLVM_UNWINDER "-Wl,--no-as-needed -l:libunwind.so.1"

static const char passing[] = "long thrower(long);\n"
                              "static long fixed(long x) { return thrower(x) + 1; }\n"
                              "HOTPATCH_REPLACE(\"f\", fixed);";

static const struct {
    const char *compiler, *libraries, *patch_compiler;
} cxx_builds[] = {
    {"g++ -O2", "", "g++ -O2 -fPIC"},
    {"g++ -O2", "", "clang++ -O2 -fPIC"},
    {"g++ -O2 -static", "", "g++ -O2 -fPIC"},
    {"g++ -O0 -no-pie", "", "g++ -O0 -fPIC"},
    {"g++ -O2 -static-libgcc", "", "g++ -O2 -fPIC"}, /* libstdc++ brings the shared one too */
    {"g++ -O2", LLVM_UNWINDER, "g++ -O2 -fPIC"},
};

TEST_EACH(a_patch_throws_catches_and_lets_exceptions_pass, cxx_builds) {
    victim target = start_victim_with(cxx_builds[_i].compiler, victim_source("throwing.cc"),
                                      cxx_builds[_i].libraries);
    build_patch_with("fix", cxx_builds[_i].patch_compiler, patch_source("throwing.cc"));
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

static const char *const unwinders[][2] = {
    {"g++ -O2 -Wl,-z,now", ""},
    {"g++ -O2 -static-libgcc -static-libstdc++ -s -rdynamic", ""},
    {"g++ -O2 -static-pie", ""},
    {"g++ -O2", LLVM_UNWINDER},
    {"g++ -O2", "-Wl,--no-as-needed -lunwind"},
};

/* The first exception binds the lazy slots, and fills the unwinder's cache. */
TEST_EACH(an_unwinder_that_has_run_before_learns_of_a_patch_without_a_stop, unwinders) {
    victim target =
        start_victim_with(unwinders[_i][0], victim_source("throwing.cc"), unwinders[_i][1]);
    build_patch("fix", passing);
    assert_answer(&target, "f 1", -1);
    assert_lacks(ctl(0, "apply", &target, "fix.o --immediate"), "tell the process's unwinders");
    assert_answer(&target, "f 0", 101);
    assert_answer(&target, "f 1", -1);
    ctl(0, "revert", &target, "fix");
    assert_answer(&target, "f 1", -1);
    assert_pristine(target.pid);
}

TEST(an_unwinder_that_keeps_the_look_up_in_a_variable_finds_the_patch) {
    victim target = start_victim(victim_source("kept_lookup.c"));
    build_patch("fix", "long here(long); static long fixed(long x) { return here(x) + 10; }\n"
                       "HOTPATCH_REPLACE(\"f\", fixed);");
    assert_answer(&target, "f", 2);
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "f", 11);
}

static const char *const linkages[] = {"g++ -O2", "g++ -O2 -static"};

TEST_EACH(an_exception_passes_a_patch_that_was_reverted_beneath_it, linkages) {
    victim target = start_victim_with(linkages[_i], victim_source("throwing.cc"), "");
    build_patch("fix", passing);
    ctl(0, "apply", &target, "fix.o");
    tell(&target, "start f 5");
    ctl(0, "revert", &target, "fix --immediate");
    assert_answer(&target, "release", -1);
}

TEST_EACH(an_exception_passes_a_callback_that_a_reverted_patch_left_behind, linkages) {
    victim target = start_victim_with(linkages[_i], victim_source("throwing.cc"), "");
    build_patch("fix", "long thrower(long); extern long (*callback)(long);\n"
                       "static long later(long x) { return thrower(x) + 1; }\n"
                       "static long fixed(long x) { callback = later; return 0; }\n"
                       "HOTPATCH_REPLACE(\"f\", fixed);");
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "f", 0);
    ctl(0, "revert", &target, "fix");
    assert_answer(&target, "callback 1", -1);
}

TEST(a_stripped_static_program_that_catches_needs_symbols_for_a_patch_that_calls) {
    start_daemon();
    build_victim("g++ -O2 -g -static -Wl,--build-id", victim_source("throwing.cc"), "");
    shell(0, "strip -K f -K thrower -o stripped victim");
    victim target = run_victim("./stripped");
    build_patch("fix", passing);
    build_patch("leaf", "static long fixed(long x) { return 3; } HOTPATCH_REPLACE(\"f\", fixed);");
    assert_has(ctl(3, "apply", &target, "fix.o"), "an exception that reached the patch");
    assert_answer(&target, "f 1", -1);
    ctl(0, "apply", &target, "leaf.o");
    assert_answer(&target, "f 1", 3);
    for (int is_partly = 0; is_partly < 2; is_partly++) {
        shell(0, "strip %s -o bare%d victim", is_partly ? "-K f" : "", is_partly);
        victim bare = run_victim(format("./bare%d", is_partly));
        ctl(0, "apply", &bare, "fix.o --debug-file victim");
        assert_answer(&bare, "f 0", 101);
        assert_answer(&bare, "f 1", -1);
    }
}

TEST(a_patch_without_unwind_tables_is_refused_where_an_exception_could_pass) {
    victim target = start_victim_with("g++ -O2", victim_source("throwing.cc"), "");
    build_patch_with("fix", "gcc -O2 -fPIC -fno-asynchronous-unwind-tables -fno-unwind-tables",
                     passing);
    assert_has(ctl(3, "apply", &target, "fix.o"), "has no unwind table");
    assert_answer(&target, "f 1", -1);
}

static const char through[] = "static long fixed(long (*call)(void)) { return call() + 2000; }\n"
                              "HOTPATCH_REPLACE(\"f\", fixed);";

static const struct {
    const char *compiler;
    bool is_loaded_first;
    const char *load;
} plugins[] = {
    {"g++ -O2", false, "load"},
    {"g++ -O2 -static-libgcc -static-libstdc++ -s", false, "load"},
    {"g++ -O2 " LLVM_UNWINDER, false, "load"},
    {"g++ -O2", true, "load"},
    {"g++ -O2 " LLVM_UNWINDER, true, "load"},
    {"g++ -O2", true, "load 1"}, /* into a new namespace each time */
};

TEST_EACH(a_plugins_unwinder_passes_a_patch_whichever_came_first, plugins) {
    victim target = start_victim(victim_source("plugin_host.c"));
    build_library("plugin", plugins[_i].compiler, victim_source("throwing_plugin.cc"));
    build_patch("fix", through);
    if (plugins[_i].is_loaded_first) {
        assert_answer(&target, plugins[_i].load, 1);
        assert_answer(&target, "run", -7);
    }
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, plugins[_i].load, 1);
    assert_answer(&target, "run", -7);
}

TEST(an_unwinder_that_cannot_be_reached_in_another_namespace_is_a_refusal) {
    victim target = start_victim(victim_source("plugin_host.c"));
    build_library("plugin", "g++ -O2 " LLVM_UNWINDER, victim_source("throwing_plugin.cc"));
    build_patch("fix", through);
    assert_answer(&target, "load 1", 1);
    assert_has(ctl(3, "apply", &target, "fix.o"), "dlmopen");
    assert_pristine(target.pid);
}

TEST(backtrace_walks_through_a_patch_with_an_unwinder_that_it_loads_later) {
    victim target = start_victim(victim_source("plugin_host.c"));
    victim unpatched = run_victim("./victim");
    build_patch("fix", through);
    ctl(0, "apply", &target, "fix.o");
    assert_lacks(proc_file(target.pid, "maps"), "libgcc_s");
    assert_answer(&target, "depth", ask(&unpatched, "depth") + 1000);
}

TEST(dl_iterate_phdr_lists_patches_last_and_stops_when_asked) {
    victim target = start_victim(victim_source("plugin_host.c"));
    build_patch("fix", through);
    assert_answer(&target, "libraries", 0);
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "libraries", 37);
}

TEST(an_exception_passes_a_wrapper_and_the_displaced_call_beneath_it) {
    victim target = start_victim_with("g++ -O2", victim_source("displaced_call.cc"), "");
    build_patch("fix", "static long (*old)(long);\n"
                       "static long more(long x) { return old(x + 1) + 1; }\n"
                       "HOTPATCH_WRAP(\"f\", more, old);");
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "f 5", -6);
}

static const char *const cancel_builds[] = {"gcc -O2", "g++ -O2", "gcc -O2 -fexceptions",
                                            "gcc -O2 -fexceptions -static"};

TEST_EACH(a_thread_is_cancelled_inside_a_patch, cancel_builds) {
    victim target = start_victim_with(cancel_builds[_i], victim_source("cancelled.c"), "");
    build_patch("fix", "static long fixed(long x) { for (;;) pause(); }\n"
                       "HOTPATCH_REPLACE(\"f\", fixed);");
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "cancel", 11);
}
