/* Patches in a profile, and in a core file. */
#include "tests/support/product.h"
#include "tests/support/programs.h"

#include <signal.h>

static const char busy_fix[] =
    "static long busy_fix(long x) { for (volatile int i = 0; i < 10000; i++); return 2; }\n"
    "HOTPATCH_REPLACE(\"f\", busy_fix);";

static char *map_path;

static void remove_map(void) {
    unlink(map_path);
}

static victim start_profiled(void) {
    unsetenv("HOTPATCH_NO_PERF_MAP");
    victim target = start_victim(victim_source("looked_at.c"));
    build_patch("fix", busy_fix);
    map_path = format("/tmp/perf-%d.map", target.pid);
    remove_map();
    ck_assert_int_eq(atexit(remove_map), 0);
    return target;
}

TEST(perf_names_a_patchs_functions) {
    REQUIRE_ROOT();
    REQUIRE_PROGRAM("perf");
    victim target = start_profiled();
    ctl(0, "apply", &target, "fix.o");
    tell(&target, "spin f 1");
    shell(0, "perf record -o profile -qNB --no-bpf-event -e cpu-clock:u -p %d -- sleep 0.2",
          target.pid);
    assert_has(shell(0, "perf report -i profile --stdio --sort symbol | grep -v '^#' | head -n 1"),
               "busy_fix [hotpatch fix]");
    assert_lacks(ctl(0, "symbols", &target, "'*busy*'"), "jit:");
}

TEST(a_perf_map_is_private_and_never_another_programs) {
    static const char runtimes_own[] = "1000 10 compiled\n";
    victim target = start_profiled();
    write_file(map_path, runtimes_own, strlen(runtimes_own));
    ctl(0, "apply", &target, "fix.o");
    ck_assert_str_eq(read_file(map_path, NULL), runtimes_own);
    shell(0, "ln -sf $PWD/elsewhere %s", map_path);
    ctl(0, "list", &target, " ");
    ck_assert_int_ne(access("elsewhere", F_OK), 0);
    remove_map();
    ctl(0, "list", &target, " ");
    assert_has(read_file(map_path, NULL), " busy_fix [hotpatch fix]\n");
    ck_assert_str_eq(shell(0, "stat -c %%a %s", map_path), "600\n");
}

static char *backtrace_in_core(const char *commands) {
    return shell(0, "gdb -nx -batch %s -ex bt victim dump 2>&1 | grep '^#'", commands);
}

TEST(a_core_file_shows_its_patches_to_list_and_to_gdb) {
    REQUIRE(strcmp(read_file("/proc/sys/kernel/core_pattern", NULL), "core\n") == 0,
            "it needs core files in the working directory");
    start_daemon();
    build_victim("gcc -O2 -g", victim_source("looked_at.c"), "");
    victim target = run_victim("sh -c 'ulimit -c unlimited; exec ./victim'");
    build_patch("fix", "long note(long); static long fatal_fix(long x) {\n"
                       "    return x ? *(volatile long *)x + note(x) : 2; }\n"
                       "HOTPATCH_REPLACE(\"f\", fatal_fix);");
    ctl(0, "set", &target, "g 'return 1' --name undone");
    ctl(0, "apply", &target, "fix.o --count");
    ctl(0, "set", &target, "most 4");
    ctl(0, "revert", &target, "undone");
    assert_answer(&target, "f 0", 2);
    dprintf(fileno(target.input), "check 8\n");
    ck_assert_int_eq(finish(&target, NULL), 128 + SIGSEGV);
    shell(0, "mv core* dump");

    /* The next patch of another process tidies the directory of symbol files. */
    victim next = run_victim("./victim");
    ctl(0, "apply", &next, "fix.o");
    assert_has(backtrace_in_core(""), " fatal_fix ");
    const char *listed = shell(0, "hotpatchctl list --core dump | tr -s ' '");
    assert_has(listed, format("%d victim fix applied ", target.pid));
    assert_has(listed, " f fatal_fix 2\n");
    assert_has(listed, " most 4\n");
    assert_lacks(listed, "undone");

    shell(0, "rm -f $XDG_RUNTIME_DIR/hotpatch-symbols-*/%d-*", target.pid);
    assert_lacks(backtrace_in_core(""), " fatal_fix ");
    shell(0, "hotpatchctl list --core dump | grep add-symbol-file >commands");
    const char *trace = backtrace_in_core("-x commands");
    assert_has(trace, " fatal_fix ");
    assert_has(trace, " check ");
    assert_has(trace, " harness_main ");

    assert_has(shell(3, "hotpatchctl list --core victim"), "not a core file");
    assert_has(shell(3, "head -c 5000 dump >short; hotpatchctl list --core short"), "core file");
    assert_has(shell(3, "hotpatchctl list --core ."), "not a regular file");
    shell(2, "hotpatchctl list 1 --core dump");
}
