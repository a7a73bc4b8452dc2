/* Tables and debug files are read whole, and from the target's root; or else that is said. */
#include "tests/support/product.h"

#include <elf.h>

static const char asks[] = "OPAQUE long own(long x) { return 0; } PROBE(own) { return own(x); }";

/* ./libfirst.so and ./libsecond.so both define which(). The dynamic linker takes the first. */
static void build_rivals(void) {
    build_library("libfirst", "gcc -O2", "long which(void) { return 1; }");
    build_library("libsecond", "gcc -O2", "long which(void) { return 2; }");
    build_patch("fix", "long which(void); static long fixed(long x) { return which(); }"
                       "HOTPATCH_REPLACE(\"own\", fixed);");
    start_daemon();
}

static void assert_first_is_bound(const char *command) {
    victim target = run_victim(command);
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "own", 1);
}

TEST(a_name_is_bound_in_the_linkers_order_with_hundreds_of_dynamic_entries) {
    build_rivals();
    build_library("empty", "gcc -nostdlib", "");
    const char *more =
        shell(0, "for i in $(seq 300); do ln -s empty.so lib$i.so; printf ' -l%%s' $i; done");
    build_victim("gcc -O2", asks, format("-Wl,--no-as-needed -L. -lfirst -lsecond %s", more));
    assert_first_is_bound("./victim");
}

TEST(a_name_is_bound_in_the_linkers_order_when_the_linker_was_run_by_name) {
    build_rivals();
    build_victim("gcc -O2", asks, "-Wl,--no-as-needed -L. -lfirst -lsecond");
    assert_first_is_bound(format(
        "%s ./victim", strtok(shell(0, "readelf -l victim | sed -n 's/.*interpreter: //p'"), "]")));
}

static const char *const hash_styles[] = {"gnu", "sysv"};

TEST_EACH(a_library_without_section_headers_is_searched, hash_styles) {
    size_t size = 0;
    build_rivals();
    build_library("libfirst", format("gcc -O2 -Wl,--hash-style=%s", hash_styles[_i]),
                  "long other(void) { return 5; } long which(void) { return 1; }");
    build_victim("gcc -O2", asks, "-Wl,--no-as-needed -L. -lfirst -lsecond");
    Elf64_Ehdr *header = (Elf64_Ehdr *)read_file("libfirst.so", &size);
    header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    write_file("libfirst.so", header, size);
    assert_first_is_bound("./victim");
}

static const struct {
    uint32_t type;
    const char *cause;
} relocation_forms[] = {
    {0x40000014, "CREL relocations"},
    {SHT_REL, "other than RELA"},
    {0x60000002, "(type 0x60000002) holds relocations"},
};

TEST_EACH(relocations_in_another_form_are_refused_by_name, relocation_forms) {
    size_t size = 0;
    victim target = start_victim(asks);
    build_patch("fix", "static long fixed(long x) { return getpid() + 1; }"
                       "HOTPATCH_REPLACE(\"own\", fixed);");
    char *file = read_file("fix.o", &size);
    Elf64_Shdr *section = (Elf64_Shdr *)(file + ((Elf64_Ehdr *)file)->e_shoff);
    while (section->sh_type != SHT_RELA)
        section++;
    section->sh_type = relocation_forms[_i].type;
    write_file("fix.o", file, size);
    assert_has(ctl(3, "apply", &target, "fix.o"), relocation_forms[_i].cause);
    assert_answer(&target, "own", 0);
}

/* disk/util.c and net/util.c each have a static check() and a static limit. */
static victim start_with_namesakes(const char *compiler, const char *disk_attribute) {
    const char *unit = "static volatile long limit = %d; %s static long check(void) { return "
                       "limit; } long %s(void) { return check(); }";
    shell(0, "mkdir net disk");
    shell(0, "printf '%s' 1 '__attribute__((noinline))' net >net/util.c", unit);
    shell(0, "printf '%s' 10 '%s' disk >disk/util.c", unit, disk_attribute);
    return start_victim_with(compiler,
                             "long net(void), disk(void); PROBE(all) { return net() + disk(); }",
                             "net/util.c ./net/../disk/util.c");
}

static const char *const compilers[] = {"gcc -O1 -g", "gcc -O1 -gdwarf-4", "clang -O1 -g"};

TEST_EACH(a_folder_tells_files_of_one_name_apart, compilers) {
    victim target = start_with_namesakes(compilers[_i], "__attribute__((noinline))");
    char *candidates = ctl(3, "set", &target, "util.c:check 'return 0'");
    assert_has(candidates, "victim:net/util.c:check");
    assert_has(candidates, "victim:disk/util.c:check");
    ctl(0, "set", &target, "./net/util.c:limit 2");
    assert_answer(&target, "all", 12);
    ctl(0, "set", &target, "disk/util.c:check 'return 30'");
    assert_answer(&target, "all", 32);
    assert_has(ctl(3, "set", &target, "isk/util.c:check 'return 0'"), "has no symbol check");
    assert_has(ctl(3, "set", &target, "/disk/util.c:check 'return 0'"), "has no symbol check");
    assert_has(ctl(3, "set", &target, "elsewhere/victim:net 'return 0'"), "no module is called");
}

TEST(a_function_that_has_no_symbol_is_not_taken_for_another_folders) {
    victim target = start_with_namesakes("gcc -O2 -g", "");
    assert_has(ctl(3, "set", &target, "disk/util.c:check 'return 0'"), "/net/util.c");
    shell(0, "echo '#include <hotpatch/patch.h>\nstatic long f(void) { return 0; } "
             "HOTPATCH_REPLACE(\"disk/util.c:check\", f);' >fix.c");
    assert_has(shell(3, "hotpatch-build fix.c --target victim -o fix.hp"), "/net/util.c");
    assert_answer(&target, "all", 11);
}

TEST(a_folder_is_refused_without_debug_information) {
    victim target = start_with_namesakes("gcc -O1 -g0", "__attribute__((noinline))");
    assert_has(ctl(3, "set", &target, "disk/util.c:check 'return 0'"), "cannot tell whether");
    char *candidate = strstr(ctl(3, "set", &target, "check 'return 0'"), "victim:util.c:0x");
    ck_assert_ptr_nonnull(candidate);
    strtok(candidate, "\n");
    ctl(3, "set", &target, "victim:other.c:%s 'return 0'", strrchr(candidate, ':') + 1);
    ctl(0, "set", &target, "%s 'return 0'", candidate);
    assert_has("[1][10]", format("[%s]", tell(&target, "all")));
}

/* ./root/victim, in which price() is also inlined in total(). dwz has moved their names to
 * ./common.debug, and the victim's link to that says `link`. */
static void build_with_dwz(const char *options, const char *link) {
    start_daemon();
    build_victim("gcc -O2 -g -static",
                 "long price(long x) { return x * 3; } OPAQUE long total(long x) { return price(x) "
                 "+ 1; } PROBE(total) { return total(x); }",
                 "");
    shell(0, "cp victim twin && dwz %s -m common.debug -M %s victim twin", options, link);
    shell(0, "mkdir root && mv victim root");
}

static const char *const alternates[][3] = {
    {"", "/dwz/common", "mkdir root/dwz && mv common.debug root/dwz/common"},
    {"", "../dwz/common", "mkdir root/dwz && mv common.debug root/dwz/common"},
    {"", "/nowhere",
     "id=$(readelf -n common.debug | sed -n 's|.*Build ID: \\(..\\)|\\1/|p') && install -D "
     "common.debug root/usr/lib/debug/.build-id/$id.debug"},
};

TEST_EACH(a_dwz_file_is_found_in_the_targets_root, alternates) {
    REQUIRE_ROOT();
    build_with_dwz(alternates[_i][0], alternates[_i][1]);
    shell(0, "%s", alternates[_i][2]);
    victim target = run_victim("chroot root /victim");
    assert_has(ctl(3, "set", &target, "price 'return 0'"), "a copy inlined in total");
}

TEST(a_dwz_file_outside_the_targets_root_is_used_only_if_it_is_given) {
    REQUIRE_ROOT();
    build_with_dwz("", "$PWD/common.debug");
    victim target = run_victim("chroot root /victim");
    char *output = ctl(0, "set", &target, "price 'return 0' --dry-run");
    assert_has(output, "inlining could not be checked");
    assert_has(ctl(3, "set", &target, "price 'return 0' --debug-file common.debug"),
               "a copy inlined in total");
}

TEST(the_dwz_file_of_another_build_is_not_believed) {
    build_with_dwz("", "$PWD/common.debug");
    shell(0, "cp twin common.debug");
    victim target = run_victim("root/victim");
    assert_has(ctl(0, "set", &target, "price 'return 0' --dry-run"),
               "inlining could not be checked");
}

static const char *const mini_debug_infos[][2] = {
    {"xz -0 <mini", NULL},
    {"xz -0 <mini | head -c 200", "not whole xz data"},
    {"echo text | xz -0", "not an ELF file"},
    {"head -c 257M /dev/zero | xz -0", "more than 256 MiB"},
};

TEST_EACH(the_names_in_mini_debug_info_are_read, mini_debug_infos) {
    const char *cause = mini_debug_infos[_i][1];
    start_daemon();
    build_victim("gcc -O2 -g", format("static %s", asks), "");
    shell(0,
          "objcopy --only-keep-debug victim mini && strip -g mini && strip victim && %s >packed && "
          "objcopy --add-section .gnu_debugdata=packed victim",
          mini_debug_infos[_i][0]);
    victim target = run_victim("./victim");
    assert_has(ctl(cause ? 3 : 0, "set", &target, "own 'return 7'"), cause ? cause : "applied");
    assert_answer(&target, "own", cause ? 0 : 7);
}

TEST(the_check_is_reported_as_not_made_for_the_dwarf_5_form_of_dwz) {
    build_with_dwz("-5", "$PWD/common.debug");
    victim target = run_victim("root/victim");
    assert_has(ctl(0, "set", &target, "price 'return 0' --dry-run"),
               "inlining could not be checked");
}
