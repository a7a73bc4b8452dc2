/* Where hotpatch-build --new finds its inputs: packages, debug files and debuginfod. */
#include "tests/integration/build_project.h"
#include "tests/support/programs.h"

#define FROM_FILES "hotpatch-build --target victim --new new.stripped -o fix.hp "

/* Leaves NAME.stripped and NAME.debug. */
static void build_version(const char *name, const char *flags, int price) {
    const char *source =
        format("#include <harness.h>\nOPAQUE long price(long x) { return x + %d; }\n"
               "PROBE(price) { return price(x); }\n",
               price);
    write_file("price.c", source, strlen(source));
    shell(0,
          "gcc -O2 %s -pthread -I%s/tests/victims price.c %s/tests/harness.o -o %s.full && "
          "objcopy --only-keep-debug %s.full %s.debug && strip %s.full -o %s.stripped",
          flags, source_directory, build_directory, name, name, name, name, name);
}

static void build_versions(const char *flags) {
    build_version("old", flags, 1);
    build_version("new", flags, 2);
    shell(0, "cp old.stripped victim");
}

static const char *build_id_of(const char *file) {
    return shell(0, "readelf -n %s 2>/dev/null | awk '/Build ID/ { printf $3 }'", file);
}

TEST(debug_information_is_found_by_build_id_or_its_absence_is_explained) {
    build_versions("-g");
    const char *old = build_id_of("victim");
    const char *new = build_id_of("new.stripped");
    const char *said = shell(3, FROM_FILES "--debug-file old.debug");
    assert_has(said, format("new.stripped (build ID %s) has no debug information", new));
    assert_has(said, "-dbgsym package with --debug-file");
    ck_assert_int_ne(access("fix.hp", F_OK), 0);

    shell(0, FROM_FILES "--debug-file new.debug --debug-file old.debug && mv fix.hp given.hp");
    start_daemon();
    assert_has(shell(0, "hotpatchctl inspect given.hp"),
               format("built from:  the update of victim to build %s\ncompiler:    GCC: ", new));
    shell(0, "objcopy --add-gnu-debuglink=old.debug victim && " FROM_FILES
             "--debug-file new.debug && cmp fix.hp given.hp");

    assert_has(shell(3, "hotpatch-build --target victim --new old.full -o fix.hp"),
               "changes no code");
    assert_has(shell(2, FROM_FILES "--diff fix.diff"), "it takes no --source, --diff");
    assert_has(shell(2, "hotpatch-build --target victim --new new.full -o new.full"),
               "also an input");
    assert_has(shell(3, "hotpatch-build --target victim --new price.c -o fix.hp"), "price.c");

    REQUIRE_PROGRAM("debuginfod-find");
    shell(0, "cp old.stripped victim");
    shell(0,
          "install -D old.debug debug/.build-id/%.2s/%s.debug && install -D new.debug "
          "served/buildid/%s/debuginfo",
          old, old + 2, new);
    shell(0, "DEBUGINFOD_URLS=file://$PWD/served DEBUGINFOD_CACHE_PATH=$PWD/cache " FROM_FILES
             "--debug-file debug/ && cmp fix.hp given.hp");
}

static const struct {
    const char *flags, *message;
} unfit[] = {
    {"-g -fno-pie -no-pie", "it is not position-independent"},
    {"-g1", "has none of its types"},
    {"-g -gsplit-dwarf", "without -gsplit-dwarf"},
};

TEST_EACH(a_build_that_cannot_be_compared_is_refused, unfit) {
    build_versions(unfit[_i].flags);
    assert_has(shell(3, "hotpatch-build --target old.full --new new.full -o fix.hp"),
               unfit[_i].message);
}

TEST(a_patch_of_another_update_never_hides_behind_an_earlier_one) {
    build_versions("-g");
    build_version("newer", "-g", 3);
    shell(0, "for name in new newer; do hotpatch-build --target old.full --new $name.full -o "
             "$name.hp; done");
    start_daemon();
    victim target = run_victim("./victim");
    ctl(0, "apply", &target, "new.hp");
    ctl(3, "apply", &target, "newer.hp");
    assert_answer(&target, "price 10", 12);
    ctl(0, "apply", &target, "newer.hp --replace");
    assert_answer(&target, "price 10", 13);
}

/* Version N of a package with a program, its library and one that stays as it is; and its debug
 * package, whose files dwz has merged. */
static void build_package(int version, const char *tree) {
    shell(0, "sh %s/tests/projects/updates/make-package %d %s %s %s", source_directory, version,
          tree, source_directory, build_directory);
}

TEST(two_packages_become_a_bundle_in_which_one_module_calls_what_is_new_in_another) {
    unpack_project("updates/package");
    build_package(1, "old");
    build_package(2, "new");
    const char *command = "hotpatch-build --target shop-1.deb --new shop-2.deb -o fix.hp "
                          "--debug-file shop-dbgsym-1.deb";
    assert_has(shell(3, "%s", command), "/usr/lib/libtax.so.1.2 of shop-2.deb");
    assert_has(shell(2, "hotpatch-build --target shop-1.deb --new root-2/usr/bin/shop -o fix.hp"),
               "give two packages");
    json_t *result =
        json_loads(shell(0, "%s --debug-file shop-dbgsym-2.deb --json", command), 0, NULL);
    ck_assert_uint_eq(json_array_size(json_at(result, "modules")), 2);
    ck_assert_str_eq(text_at(result, "fixes.0.verdict"), "in");

    start_daemon();
    victim target = run_victim("root-1/usr/bin/shop");
    assert_answer(&target, "total 100", 110);
    ctl(0, "apply", &target, "fix.hp");
    assert_answer(&target, "total 100", 115);
    ctl(0, "revert", &target, "fix");
    assert_answer(&target, "total 100", 110);
    assert_pristine(target.pid);
}
