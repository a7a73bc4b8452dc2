/* One patch, on the same program from every compiler, linker and set of flags. */
#include "tests/support/product.h"
#include "tests/support/programs.h"

#define LANDING_PADS BY_ARCH("-fcf-protection", "-mbranch-protection=standard")

static const char *const compilers[] = {"gcc", "clang"};
static const char *const linkers[] = {"bfd", "gold", "lld", "mold"};
static const char *const levels[] = {"-O0", "-O1", "-O2 -g", "-O3", "-Os"};
static const char *const others[] = {
    "gcc -O2 -flto -g",
    "gcc -O2 -flto -flto-partition=max",
    "clang -O2 -flto -fuse-ld=lld",
    "clang -O2 -flto=thin -fuse-ld=lld -g",
    ("gcc -O2 " LANDING_PADS),
    ("clang -O2 " LANDING_PADS),
    "gcc -O2 -fpatchable-function-entry=5",
    ("gcc -O2 -fpatchable-function-entry=16,14 " LANDING_PADS),
    "clang -O2 -fpatchable-function-entry=5",
    "gcc -O2 -no-pie -fno-pic",
    "gcc -O2 -static",
    "gcc -O2 -static-pie",
    "clang -O2 -static -fuse-ld=lld",
    "gcc -O2 -fno-omit-frame-pointer -fno-plt -Wl,-z,now,-z,noseparate-code",
    "gcc -O2 -g -gz -gdwarf-4",
    "gcc -O2 -gsplit-dwarf -g",
    "musl-gcc -O2",
    "musl-gcc -O2 -static",
};

static void patch_program_built_by(const char *compiler) {
    victim target = start_victim_with(compiler, victim_source("static_functions.c"), "");
    build_patch_with("fix", format("%.*s -O2 -fPIC", (int)strcspn(compiler, " "), compiler),
                     patch_source("wrapped_price.c"));
    assert_answer(&target, "price 1", 10);
    tell(&target, "start price 99");
    assert_has(ctl(4, "apply", &target, "fix.o --timeout 0"), "stayed in use");
    tell(&target, "release");
    tell(&target, "spin price 2 1");
    for (int round = 0; round < 2; round++) {
        ctl(0, "apply", &target, "fix.o --timeout 60 %s", round ? "--immediate" : "");
        assert_fresh(&target, "1310");
        ctl(0, "revert", &target, "fix --timeout 60 %s", round ? "--immediate" : "");
        assert_fresh(&target, "10");
    }
    assert_pristine(target.pid);
}

REGISTER(every_compiler_linker_and_level_is_patched,
         COUNT(compilers) * COUNT(linkers) * COUNT(levels), false) {
    size_t row = (size_t)_i;
    patch_program_built_by(format("%s -fuse-ld=%s %s", compilers[row % COUNT(compilers)],
                                  linkers[row / COUNT(compilers) % COUNT(linkers)],
                                  levels[row / COUNT(compilers) / COUNT(linkers)]));
}

TEST_EACH(every_other_kind_of_build_is_patched, others) {
    patch_program_built_by(others[_i]);
}

TEST(a_c_abi_function_in_a_rust_program_is_patched) {
    REQUIRE_PROGRAM("rustc");
    shell(0,
          "rustc -O -g --crate-name victim %s/tests/victims/price.rs -C "
          "link-arg=%s/tests/harness.o -C link-arg=-lc",
          source_directory, build_directory);
    start_daemon();
    victim target = run_victim("./victim");
    build_patch("fix", SOURCE(static long fixed(long x) {
                    return x * 4;
                } HOTPATCH_REPLACE("price", fixed);));
    tell(&target, "spin price 2 5");
    ctl(0, "apply", &target, "fix.o");
    assert_fresh(&target, "21");
    assert_has(ctl(0, "symbols", &target, "'victim::probe*'"), "function");
    ctl(0, "revert", &target, "fix");
    assert_fresh(&target, "17");
}
