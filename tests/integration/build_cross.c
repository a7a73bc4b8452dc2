/* Patches for arm64, made on this host and then met by its hotpatch. */
#include "tests/integration/build_project.h"
#include "tests/integration/isolated.h"

#define FROM_C "hotpatch-build fix.c --target victim -o fix.hp"

static void build_arm64_target(void) {
    static const char program[] = SOURCE(
        __attribute__((noinline)) int price(int x) { return x; } int main(int n, char **v) {
            return price(n);
        });
    static const char fix[] = "#include <hotpatch/patch.h>\n#include <stdlib.h>\n"
                              "static int fixed(int x) { return x + rand(); }\n"
                              "HOTPATCH_REPLACE(\"price\", fixed);\n";
    write_file("program.c", program, strlen(program));
    write_file("fix.c", fix, strlen(fix));
    shell(0, "aarch64-linux-gnu-gcc -O1 program.c -o victim");
}

TEST(c_files_become_a_patch_for_the_architecture_of_their_target) {
    REQUIRE_CROSS_TOOLS();
    build_arm64_target();
    assert_has(shell(3, "CC=gcc " FROM_C), "compiled for x86-64, and the target is aarch64");
    assert_has(shell(3, "cp %s/bin/hotpatch-build . && ./" FROM_C, build_directory),
               "victim is for aarch64, and there is no");
    assert_has(shell(0, "CC=clang " FROM_C " && readelf -h -p .comment fix.hp"), "clang version");
    assert_has(shell(0, FROM_C " && readelf -h fix.hp"), "AArch64");
    /* The names of the C library were found in one for arm64. */
    assert_has(shell(3, "sed -i s/rand/rant/ fix.c && " FROM_C " -- -w"), "unresolved symbol");
}

TEST(a_patch_for_another_architecture_is_shown_and_refused_by_name_and_idle_once_installed) {
    REQUIRE_CROSS_TOOLS();
    REQUIRE_ROOT();
    build_arm64_target();
    shell(0, FROM_C);
    start_isolated_daemon();
    victim target =
        start_victim("OPAQUE long price(long x) { return x; } PROBE(price) { return price(x); }");
    assert_has(shell(0, "hotpatchctl inspect fix.hp"), "machine:     aarch64");
    assert_has(ctl(3, "apply", &target, "fix.hp"), "another architecture (aarch64)");
    assert_has(shell(3, "hotpatchctl apply --all fix.hp"), "another architecture (aarch64)");
    assert_has(shell(3, "hotpatch-build --rehearse fix.hp -- true"), "(aarch64)");
    assert_has(shell(0, "hotpatchctl install fix.hp"), "it is for aarch64, so it stays idle");
    assert_has(shell(0, "hotpatchctl status"), "fix");
    assert_answer(&target, "price 4", 4);
    shell(0, "hotpatchctl uninstall fix");
}

TEST(a_diff_becomes_a_patch_for_arm64) {
    CROSS_COMPILE();
    follow_script(unpack_project("updates/anchors"), "gcc -O2");
}

TEST(two_binaries_become_a_patch_for_arm64) {
    CROSS_COMPILE();
    follow_script_from_binaries(unpack_project("updates/anchors"), "gcc -O2");
}
