/* How long a patch from two binaries takes, by the size of the module. */
#include "tests/bench/bench.h"

/* The larger has as many functions as libcrypto. */
static const struct {
    const char *what;
    int files;
} modules[] = {{"1,100 functions", 11}, {"11,000 functions", 110}};

enum {
    FUNCTIONS_IN_FILE = 100,
    UPDATE_RUNS = 3
};

/* Each function has a jump table, literals, a static and a call. With NEW, one in 50 differs. */
static void write_source(void) {
    shell(
        0,
        "awk 'BEGIN { print \"struct item { long key, value; char *name; struct item *next; };\"; "
        "print \"long note(const char *, long);\"; for (i = 0; i < %d; i++) { "
        "print \"long f\" i \"(struct item *p, long x) { static long calls; for (; p; p = p->next) "
        "switch (p->key) {\"; for (j = 0; j < 5; j++) print \"case \" j \": x += note(\\\"text \" "
        "i \" \" j \"\\\", p->value * \" j + 2 \") + ++calls; break;\"; "
        "print \"} return x + \" (i %% 50 ? 1 : \"NEW + 1\") \"; }\" } }' >file.c",
        FUNCTIONS_IN_FILE);
}

/* One object is linked many times under other names, which saves compiling them all. */
static void build_module(const char *name, int is_new, int files) {
    shell(0,
          "gcc -O2 -g -fPIC -DNEW=%d -c file.c && for i in $(seq %d); do objcopy "
          "--prefix-symbols=file${i}_ file.o part$i.o; done && gcc -shared part*.o -o %s",
          is_new, files, name);
}

TEST_EACH(a_patch_from_two_binaries_by_size, modules) {
    series time = {0}, memory = {0};
    write_source();
    build_module("old.so", 0, modules[_i].files);
    build_module("new.so", 1, modules[_i].files);
    for (int run = 0; run < UPDATE_RUNS; run++) {
        outcome built = timed("hotpatch-build -q --target old.so --new new.so -o fix.hp");
        record(&time, built.time);
        record(&memory, built.peak_megabytes);
    }
    const char *replaced =
        shell(0, "hotpatch-build -q --target old.so --new new.so -o fix.hp | grep -c replaces");
    ck_assert_int_eq(strtol(replaced, NULL, 10), 2L * modules[_i].files);
    printf("%s%s | %s | %s\n", _i ? "" : "\nA patch from two binaries\nmodule | ms | peak MB\n",
           modules[_i].what, against(&time, 20000), against(&memory, 1000));
}

TEST(a_patch_from_two_builds_of_libcrypto) {
    const char *pair = format("%s/upgrade/openssl", build_directory);
    series time = {0}, memory = {0};
    REQUIRE(access(format("%s/new/module", pair), R_OK) == 0,
            "it needs the files of `make test-upgrade ONLY=openssl`");
    shell(0, "ln -s '%s' pair", pair);
    for (int run = 0; run < UPDATE_RUNS; run++) {
        outcome built = timed("hotpatch-build -q --target pair/old/module --new pair/new/module "
                              "--debug-file pair/old/module.debug --debug-file "
                              "pair/new/module.debug --partial --json -o fix.hp");
        record(&time, built.time);
        record(&memory, built.peak_megabytes);
    }
    ck_assert_int_eq(access("fix.hp", R_OK), 0);
    printf("libcrypto | %s | %s\n", against(&time, 20000), against(&memory, 1000));
}
