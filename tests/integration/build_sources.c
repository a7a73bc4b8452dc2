/* hotpatch-build on patches that were written in C. */
#include "tests/support/product.h"

static const char shop[] = SOURCE(
    static long rate = 16; long *rate_at = &rate; OPAQUE long price(long net) {
        return net + net * rate / 100;
    } PROBE(price) { return price(x); });

static void write_patch(const char *path, const char *source) {
    const char *text = format("#include <hotpatch/patch.h>\n%s\n", source);
    write_file(path, text, strlen(text));
}

static void write_fix(void) {
    write_patch("fix.c", SOURCE(extern long rate; long extra(void); static long fixed(long net) {
                    return net + rate + extra();
                } HOTPATCH_REPLACE("price", fixed);));
    write_patch("extra.cc", "#include <stdlib.h>\n#include <hotpatch/shadow.h>\n" SOURCE(
                                extern "C" long extra() { return strtol(EXTRA, 0, 8); }));
}

#define BUILD_FIX "hotpatch-build fix.c extra.cc --target victim "
#define FLAGS " -- -DEXTRA='\"10\"'"

static const char *build_id(void) {
    return shell(0, "readelf -n victim | sed -n 's/.*Build ID: //p' | tr -d '\\n'");
}

TEST(a_patch_records_its_provenance_and_no_circumstance) {
    victim target = start_victim(shop);
    write_patch("fix.c", "HOTPATCH_RETURN(\"price\", 7);");
    shell(0, "env -u HOTPATCH_AUTHOR hotpatch-build fix.c --target victim -o fix.hp");
    const char *shown = shell(0, "hotpatchctl inspect fix.hp");
    assert_has(shown, format("built by:    %s", shell(0, "id -un")));
    assert_has(shown,
               format("built from:  fix.c, sha256 %s\n", shell(0, "sha256sum fix.c | head -c 64")));
    assert_has(shown, shell(0, "cc -dumpfullversion | tr -d '\\n'"));
    assert_has(shown, "built with:  hotpatch-build " HOTPATCH_VERSION "\n");

    shell(0, "export AUTHOR=\"$(printf 'Ops \\033[2J')\" && hotpatch-build fix.c --target victim "
             "--author \"$AUTHOR\" -o one.hp && mkdir elsewhere && touch fix.c && cp victim "
             "elsewhere && HOTPATCH_AUTHOR=$AUTHOR TZ=Asia/Tokyo TMPDIR=$PWD/elsewhere "
             "hotpatch-build fix.c --target elsewhere/victim -o two.hp && cmp one.hp two.hp");
    assert_has(shell(0, "hotpatchctl inspect one.hp"), "built by:    Ops \\x1b[2J\n");
    ctl(0, "apply", &target, "one.hp");
    assert_answer(&target, "price 100", 7);

    build_patch("plain", "HOTPATCH_RETURN(\"price\", 8);");
    shown = shell(0, "hotpatchctl inspect plain.o");
    assert_has(shown, "compiler:    GCC: ");
    assert_lacks(shown, "built by");
}

TEST(a_target_that_only_its_process_still_has_keeps_its_name) {
    victim target = start_victim(shop);
    write_patch("fix.c", "HOTPATCH_RETURN(\"price\", 7);");
    assert_has(
        shell(0, "rm victim && hotpatch-build fix.c --target /proc/%d/exe -o fix.hp", target.pid),
        "for victim, build ID");
    shell(0, "hotpatchctl apply --tree %d fix.hp", target.pid);
    assert_answer(&target, "price 100", 7);
}

TEST(a_written_patch_is_pinned_and_described) {
    victim target = start_victim(shop);
    write_fix();
    const char *options = "--name rate --description 'Add the rate' --cve "
                          "cve-2026-0001,CVE-2026-10002 --cve 'CVE-2026-0001;\t'";
    assert_has(shell(0, BUILD_FIX "-o fix.hp %s" FLAGS, options), "replaces  price");
    shell(0, BUILD_FIX "-o again.hp %s" FLAGS " && cmp fix.hp again.hp", options);
    assert_lacks(ctl(0, "apply", &target, "fix.hp"), "no build");
    assert_answer(&target, "price 100", 124);
    const char *views[] = {shell(0, "hotpatchctl inspect fix.hp"), ctl(0, "list", &target, " ")};
    for (size_t i = 0; i < COUNT(views); i++) {
        assert_has(views[i], "Add the rate");
        ck_assert_uint_eq(count_of(views[i], "CVE-2026-0001"), 1);
        assert_has(views[i], "CVE-2026-10002");
    }
    ctl(0, "revert", &target, "rate");

    uint64_t address = address_of(&target, "price");
    poke(target.pid, address + 9, "\xcc", 1);
    assert_has(ctl(3, "apply", &target, "fix.hp"), "price+0x9 holds cc");

    const char *pinned = build_id();
    shell(0, "rm victim");
    victim other = start_victim_with("gcc -O1", shop, "");
    const char *refusal = ctl(3, "apply", &other, "fix.hp");
    assert_has(refusal, pinned);
    assert_has(refusal, build_id());
    assert_answer(&other, "price 100", 116);
}

TEST(a_stripped_target_needs_its_debug_file) {
    build_victim("gcc -O2 -g", shop, "");
    write_fix();
    shell(0, "objcopy --only-keep-debug victim symbols && strip victim");
    assert_has(shell(3, BUILD_FIX "-o fix.hp" FLAGS), "no symbol price");
    shell(0, BUILD_FIX "-o fix.hp --debug-file symbols" FLAGS);
    start_daemon();
    victim target = run_victim("./victim");
    ctl(0, "apply", &target, "fix.hp --debug-file symbols");
    assert_answer(&target, "price 100", 124);
}

TEST(a_name_that_the_target_lacks_is_refused_at_once) {
    static const struct {
        int code;
        const char *source, *message;
    } patches[] = {
        {3, "long f(long x) { return x; } HOTPATCH_REPLACE(\"prize\", f);", "price"},
        {3, "extern long rat; long f(void) { return rat; } HOTPATCH_REPLACE(\"price\", f);",
         "unresolved symbol"},
        {3, "long f(void) { return 1; } HOTPATCH_REPLACE(\"rate\", f);", "is data, not code"},
        {3, "HOTPATCH_NEVER(\"price+0x4000\");", "beyond the end"},
        {3, "long f(void) { return 1; } HOTPATCH_IMPORT(\"victim:qsort\", f);", "is not imported"},
        {3, "HOTPATCH_TRAP(\"price\"); HOTPATCH_OFF_STACK(\"nowhere\");", "no symbol nowhere"},
        {3, "long f(void) { return 1; }", "names no site"},
        {1, "long f(void) { return }", "compiling fix.c failed"},
    };
    build_victim("gcc -O2", shop, "");
    for (size_t i = 0; i < COUNT(patches); i++) {
        write_patch("fix.c", patches[i].source);
        assert_has(shell(patches[i].code, "hotpatch-build fix.c --target victim -o fix.hp"),
                   patches[i].message);
    }
    build_victim("gcc -O2 -Wl,--build-id=none", shop, "");
    assert_has(shell(3, "hotpatch-build fix.c --target victim -o fix.hp"), "has no build ID");
    ck_assert_int_ne(access("fix.hp", F_OK), 0);
}
