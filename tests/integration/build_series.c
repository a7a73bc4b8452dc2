/* hotpatch-build and many diffs: their forms, their verdicts, and what the build leaves unused. */
#include "tests/integration/isolated.h"
#include "tests/integration/pinned.h"
#include "tests/integration/several.h"

#define OUTPUT "--target victim -o fix.hp "

static char *verdicts_in(const char *reply) {
    json_t *fixes = json_at(json_loads(reply, 0, NULL), "fixes");
    char *all = format("%s", "");
    for (size_t i = 0; i < json_array_size(fixes); i++)
        all = format("%s%s=%s;", all, text_at(json_array_get(fixes, i), "name"),
                     text_at(json_array_get(fixes, i), "verdict"));
    return all;
}

TEST(each_fix_of_a_series_gets_a_verdict_and_status_shows_what_stays_open) {
    REQUIRE_ROOT();
    start_isolated_daemon();
    prepare_several();
    make_diff("p/CVE-2099-0001.patch", FIX_FIRST);
    make_diff("p/CVE-2099-0002.patch", FIX_LAYOUT);
    make_diff("p/CVE-2099-0003.patch", "sed -i 's/return 1;/return 2;\\n/' checks.c");
    make_diff("p/CVE-2099-0004.patch", "sed -i 's/> 202/> undeclared/' checks.c");
    make_diff("p/CVE-2099-0002-more.patch", "sed -i 's/+ 100/+ 200/' main.c");
    make_diff("p/sub/CVE-2099-0005.patch", FIX_ALONE);
    shell(1, "cp -r old older && sed -i s/7/6/ older/cart.c && diff -ru older old >p/old.patch");
    shell(0, "printf '\\357\\273\\277# Fixes\\r\\nold.patch\\r\\n\\r\\n' >p/series && cd p && ls "
             "CVE*[0-9].patch *more* sub/* | LC_ALL=C sort | sed 's/$/ -p1 # why/' >>series");

    const char *said = build_with(0, "--diff p/series --partial " OUTPUT);
    assert_has(said, "no code  old.patch: the source has it already\n");
    assert_has(said, "in       CVE-2099-0001.patch\n");
    assert_has(said,
               "refused  CVE-2099-0002-more.patch: it is one part of the fix for CVE-2099-0002");
    assert_has(strstr(said, "refused  CVE-2099-0002.patch: "), "struct cart");
    assert_has(said, "no code  CVE-2099-0003.patch: it changes no code here\n");
    assert_has(strstr(said, "refused  CVE-2099-0004.patch: "), "undeclared");
    assert_has(said, "in       sub/CVE-2099-0005.patch\n");

    victim target = run_victim("./victim");
    shell(0, "hotpatchctl install fix.hp");
    assert_answer(&target, "both 100", 10);
    assert_answer(&target, "alone 1", 3);
    assert_answer(&target, "whole 1", 102);
    assert_has(shell(0, "hotpatchctl status"), "  fixes CVE-2099-0001, CVE-2099-0005\n"
                                               "  leaves open CVE-2099-0002, CVE-2099-0004\n");
    ck_assert_str_eq(text_at(json_of(0, "status"), "patches.0.openFixes.1"), "CVE-2099-0004");
    assert_has(shell(0, "hotpatchctl status --prometheus"),
               "hotpatch_open_fix{patch=\"fix\",fix=\"CVE-2099-0002\"} 1\n");

    build_pinned("manual", "victim", text_at(json_of(0, "status"), "patches.0.buildId"),
                 SOURCE(HOTPATCH_CVE("CVE-2099-0002"); HOTPATCH_RETURN("libpart.so:part", 0);));
    shell(0, "hotpatchctl install manual.o");
    assert_has(shell(0, "hotpatchctl status"), "  leaves open CVE-2099-0004\n");
}

TEST(a_fix_that_a_later_diff_takes_back_stays_open) {
    prepare_several();
    make_diff("CVE-2099-0001.diff", FIX_FIRST);
    make_diff("CVE-2099-0002.diff", FIX_ALONE);
    shell(0, "sed -E '/^(---|\\+\\+\\+)/!{s/> 200/> old/;s/> 5/> 200/;s/> old/> 5/}' "
             "CVE-2099-0001.diff >back.diff && sed 's/x + 2/x + 3/;s/x + 1/x + 2/' "
             "CVE-2099-0002.diff >amend.diff");
    const char *said = build_with(0, "--diff CVE-2099-0001.diff --diff back.diff --diff "
                                     "CVE-2099-0002.diff --diff amend.diff " OUTPUT);
    assert_has(said, "no code  CVE-2099-0001.diff: it and another diff cancel out\n");
    assert_has(said, "Stays open: CVE-2099-0001\n");
    assert_has(said, "fixes     CVE-2099-0002");
    assert_lacks(said, "fixes     CVE-2099-0001");
}

TEST(a_folder_and_a_debdiff_are_series_too) {
    prepare_several();
    make_diff("p/2-first.patch", FIX_FIRST);
    make_diff("p/10-layout.patch", FIX_LAYOUT);
    shell(0, "echo Notes >p/README && cp p/2-first.patch p/2-first.patch~");
    const char *reply = build_with(3, "--diff p/ --json " OUTPUT);
    ck_assert_str_eq(verdicts_in(reply), "2-first.patch=in;10-layout.patch=refused;");
    assert_has(reply, "1 of the 2 diffs is refused; --partial writes");
    ck_assert_int_ne(access("fix.hp", F_OK), 0);

    shell(1, "mkdir -p a/debian/patches && cd a/debian && echo 1 >changelog && echo old.patch "
             ">patches/series && cd ../.. && cp -r a b && cp p/*.patch b/debian/patches && echo 2 "
             ">>b/debian/changelog && (cd p && ls -v *.patch) >>b/debian/patches/series && "
             "diff -Nru a b >update.debdiff");
    reply = build_with(0, "--diff update.debdiff --json --partial " OUTPUT);
    ck_assert_str_eq(verdicts_in(reply), "2-first.patch=in;10-layout.patch=refused;");
    ck_assert_str_eq(text_at(json_loads(reply, 0, NULL), "open_fixes.0"), "10-layout.patch");

    shell(0, "mkdir empty && echo missing.patch >series");
    assert_has(build_with(3, "--diff empty " OUTPUT), "holds no diff");
    assert_has(build_with(1, "--diff series " OUTPUT), "cannot read ./missing.patch");
}

TEST(unrelated_refusals_cost_no_build_each) {
    const int count = 6;
    shell(0, "mkdir old && echo 'int main(void) { return 0; }' >old/main.c && printf 'victim:\\n\\t"
             "echo >>%%s/builds; cc -O1 *.c -o $@\\n' $PWD >old/Makefile");
    for (int i = 0; i < count; i++)
        shell(0,
              "echo 'struct sN { int a; } vN; int fN(void) { return vN.a + 1; }' | "
              "sed s/N/%d/g >old/%d.c",
              i, i);
    build_target("make");
    for (int i = 0; i < count; i++)
        make_diff(format("p/%d.diff", i),
                  format("sed -i 's/%s/' %d.c", i % 2 ? "int a/int b, a" : "+ 1/+ 2", i));
    shell(0, "rm builds");
    ck_assert_str_eq(verdicts_in(build_with(0, "--diff p --partial --json " OUTPUT)),
                     "0.diff=in;1.diff=refused;2.diff=in;3.diff=refused;4.diff=in;5.diff=refused;");
    ck_assert_str_eq(read_file("builds", NULL), "\n\n\n");
}

TEST(a_changed_file_that_the_build_did_not_use_is_named) {
    prepare_several();
    make_diff("CVE-2099-0001.diff",
              "sed -i 's/-DCONFIGURED/& -DHAS_LIMIT/' configure && " FIX_FIRST
              " && sed -i '$a #ifdef HAS_LIMIT\\nint limit;\\n#endif' cart.c");
    assert_has(build_with(3, "--diff CVE-2099-0001.diff " OUTPUT),
               "changes configure, which the build did not use, and its code depends on HAS_LIMIT");

    make_diff("CVE-2099-0002.diff",
              "echo 'if test x$CC = xgcc; then CFLAGS=-fwrapv; fi' >>configure && " FIX_FIRST);
    const char *said = build_with(0, "--diff CVE-2099-0002.diff " OUTPUT);
    assert_has(said, "warning: the diff changes configure, which the build did not use");
    assert_has(said, "Stays open: CVE-2099-0002");
    assert_lacks(said, "fixes     CVE");
    make_diff("other.diff", FIX_PART);
    assert_has(
        verdicts_in(build_with(0, "--diff CVE-2099-0002.diff --diff other.diff --partial --json "
                                  "--target libpart.so " OUTPUT)),
        "CVE-2099-0002.diff=refused;other.diff=in;");

    make_diff("CVE-2099-0003.diff",
              "echo 2 | tee -a README.md tests/input >ChangeLog && sed -i "
              "s/1/2/ tests/unit.c && echo 'int x;' >tests/new.c && echo "
              "'add_test(new)' >CMakeLists.txt && echo '# A remark.' >>configure && " FIX_FIRST);
    said = build_with(0, "--diff CVE-2099-0003.diff " OUTPUT);
    assert_lacks(said, "warning");
    assert_has(said, "fixes     CVE-2099-0003");
}

TEST(a_fix_that_lies_partly_in_another_module_stays_open) {
    prepare_several();
    make_diff("CVE-2099-0001.diff", FIX_FIRST " && " FIX_PART);
    const char *said = build_with(0, "--diff CVE-2099-0001.diff " OUTPUT);
    assert_has(said, "Stays open: CVE-2099-0001");
    assert_lacks(said, "fixes     CVE");
    assert_lacks(build_with(0, "--diff CVE-2099-0001.diff --target libpart.so " OUTPUT),
                 "Stays open");
}

TEST(a_fix_to_a_makefile_counts_only_if_it_changes_code) {
    prepare_several();
    make_diff("p/CVE-2099-0001.diff", "sed -i 's/-fPIC/& -O0/' Makefile");
    make_diff("p/CVE-2099-0002.diff", "sed -i '1i # A comment.' config.mk");
    ck_assert_str_eq(verdicts_in(build_with(0, "--diff p --json --target libpart.so -o fix.hp")),
                     "CVE-2099-0001.diff=in;CVE-2099-0002.diff=no code;");
}

TEST(a_diff_that_fails_only_for_its_white_space_is_told_so) {
    static const char *const manglings[] = {"s/long x/long\\tx/", "s/long x/long\\xc2\\xa0x/",
                                            "/^[ -][sl]/s/$/ /"};
    prepare_several();
    make_diff("fix.diff", FIX_FIRST);
    for (size_t i = 0; i < COUNT(manglings); i++) {
        shell(0, "sed '%s' fix.diff >mangled.diff", manglings[i]);
        assert_has(build_with(3, "--diff mangled.diff " OUTPUT), "only because its white space");
    }
    shell(0, "sed s/200/300/ fix.diff >other.diff && sed -i 's/$/\\r/' old/part.c");
    assert_lacks(build_with(3, "--diff other.diff " OUTPUT), "white space");
    shell(0, "tr -d '\\r' <old/part.c | (sed s/2/3/ | diff -u --label a/part.c --label b/part.c "
             "built/part.c - >part.diff || true)");
    assert_has(build_with(3, "--diff part.diff " OUTPUT), "CRLF line ends");
}
