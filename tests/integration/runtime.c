/* A patch among debuggers; its shadow fields; and the headers that it includes. */
#include "tests/support/product.h"
#include "tests/support/programs.h"

TEST(gdb_shows_the_patchs_function_names) {
    REQUIRE_PROGRAM("gdb");
    victim target = start_victim("OPAQUE long f(long x) { return 1; }\n"
                                 "OPAQUE long g(long x) { return f(x) + 1; }\n"
                                 "PROBE(g) { return g(x) + 1; }");
    build_patch("first", "static long first_fix(long x) { harness_wait(); return 2; }\n"
                         "HOTPATCH_REPLACE(\"f\", first_fix);");
    build_patch("second", "long f(long); static long second_fix(long x) { return f(x) + 5; }\n"
                          "HOTPATCH_REPLACE(\"g\", second_fix);");
    ctl(0, "apply", &target, "first.o");
    ctl(0, "apply", &target, "second.o");
    tell(&target, "start g");
    /* The C library's own frames, above and below, may have no names. */
    char *trace = shell(0,
                        "gdb -nx -batch -p %d -ex 'thread apply 2 bt' | "
                        "sed -n '/^#.* harness_wait /,/ harness_run_once /p' | "
                        "sed 's/.* in //; s/ .*//' | tr '\\n' ' '",
                        target.pid);
    assert_has(trace, "harness_wait first_fix second_fix ");
    assert_has(trace, "probe_g harness_run_once");
    assert_lacks(trace, "??");
    assert_answer(&target, "release", 8);
}

TEST(symbol_files_are_removed_a_month_after_their_process_was_found_dead) {
    victim target = start_victim("OPAQUE long f(long x) { return 1; }");
    build_patch("fix", "static long fixed(long x) { return 2; } HOTPATCH_REPLACE(\"f\", fixed);");
    const char *folder = format("%s/hotpatch-symbols-%d", getenv("XDG_RUNTIME_DIR"), geteuid());
    shell(0,
          "cd %s && touch 99999998-a-$(stat -Lc %%i /proc/self/ns/pid).hotpatch "
          "99999998-b.hotpatch 99999998-c-1.hotpatch",
          folder);
    ctl(0, "apply", &target, "fix.o");
    ck_assert_str_eq(shell(0, "cd %s && ls 99999998-*.hotpatch | wc -l", folder), "3\n");
    shell(0, "cd %s && touch -d '31 days ago' 99999998-*", folder);
    build_patch("next", "static long fixed(long x) { return 3; } HOTPATCH_REPLACE(\"f\", fixed);");
    ctl(0, "apply", &target, "next.o");
    ck_assert_str_eq(shell(0, "cd %s && echo 99999998-*", folder), "99999998-c-1.hotpatch\n");
}

TEST(a_shadow_field_grows_with_its_contents) {
    victim target = start_victim_with(
        format("gcc -O2 -I%s/lib/include", source_directory),
        "#include <hotpatch/shadow.h>\n#include <malloc.h>\n"
        "PROBE(attach) { long *field = hotpatch_shadow_attach(stdin, 1, x);\n"
        "  if (malloc_usable_size((struct hotpatch_shadow_field *)field - 1) < x) return -1;\n"
        "  return ++field[0] + field[x / 8 - 1]; }",
        "");
    assert_answer(&target, "attach 16", 1);
    assert_answer(&target, "attach 4096", 2);
    assert_answer(&target, "attach 16", 3);
}

TEST(shadow_fields_outlive_the_patch_that_attached_them) {
    victim target = start_victim("static char objects[1000];\n"
                                 "OPAQUE long visit(char *object) { return 0; }\n"
                                 "PROBE(visit) { return visit(&objects[x]); }");
    build_patch("first", patch_source("shadow_count.c"));
    build_patch("second", patch_source("shadow_take.c"));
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
        "#include <hotpatch/shadow.h>\n#include <hotpatch/hotpatch.h>\n"
        "static long (*old)(long); static long fixed(long x) { return old(x); }\n"
        "HOTPATCH_INFO(\"a\", \"b\"); HOTPATCH_WRAP(\"f\", fixed, old);\n"
        "HOTPATCH_DATA(\"v\", -1); HOTPATCH_PAIR(\"p\", &old, fixed);");
    ck_assert_uint_eq(
        json_array_size(json_at(json_loads(shell(0, "hotpatchctl inspect --json fix.o"), 0, NULL),
                                "parameters.patch.sites")),
        3);
}
