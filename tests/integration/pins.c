/* Patches that are tied to a build. */
#include "tests/support/product.h"

#define FIRST_BYTE BY_ARCH("b8", "20")
#define SECOND_BYTE BY_ARCH("01", "00")
#define CODE_OF_F FIRST_BYTE " " SECOND_BYTE BY_ARCH(" 00 00 00 c3", " 80 52 c0 03 5f d6")
#define ORIGINAL(bytes) "HOTPATCH_ORIGINAL(\"f\", \"" bytes "\");"

static victim start_build(const char *id) {
    return start_victim_with(
        format("gcc -O2 -Wl,--build-id=0x%s", id),
        "ASSEMBLY(f, \"" BY_ARCH("mov eax, 1", "mov w0, 1") "; ret\"); PROBE(f) { return f(x); }",
        "");
}

static void build_pinned(const char *pins) {
    build_patch("fix", format("static long two(long x) { return 2; }\n"
                              "HOTPATCH_REPLACE(\"shop:f\", two); %s",
                              pins));
}

TEST(a_pinned_patch_finds_its_build_under_any_name_and_lists_its_cves) {
    victim target = start_build("c0ffee0123456789");
    build_pinned(SOURCE(HOTPATCH_BUILD("shop", "C0FFEE0123456789"); HOTPATCH_CVE("CVE-2000-0001");
                        HOTPATCH_INFO("fix", "Returns two");) ORIGINAL(CODE_OF_F));
    const char *contents = shell(0, "hotpatchctl inspect fix.o");
    assert_has(contents, "shop, build c0ffee0123456789");
    assert_has(contents, "CVE-2000-0001");
    assert_lacks(ctl(0, "apply", &target, "fix.o"), "tied to no build");
    assert_answer(&target, "f", 2);
    assert_has(ctl(0, "list", &target, " "), "CVE-2000-0001  Returns two");
    ck_assert_str_eq(text_at(ctl_json(0, "list", &target, " "), "processes.0.patches.0.buildId"),
                     "c0ffee0123456789");
}

static const struct {
    const char *pins, *words[2];
} refusals[] = {
    {SOURCE(HOTPATCH_BUILD("victim", "0123456789abcdef");),
     {"0123456789abcdef", "c0ffee0123456789"}},
    {SOURCE(HOTPATCH_BUILD("shop", "0123456789abcdef");), {"0123456789abcdef", "c0ffee0123456789"}},
    {SOURCE(HOTPATCH_BUILD("shop", "c0ffee0123456789");) ORIGINAL(FIRST_BYTE "07"),
     {"f+0x1 holds " SECOND_BYTE, "made for 07"}},
    {SOURCE(HOTPATCH_BUILD("shop", "c0ffee012345678");), {"not bytes in hex", "shop"}},
    {SOURCE(HOTPATCH_BUILD("shop", "aa"); HOTPATCH_BUILD("shop", "bb");), {"two builds", "bb"}},
};

TEST_EACH(a_pin_that_does_not_hold_is_refused, refusals) {
    victim target = start_build("c0ffee0123456789");
    build_pinned(refusals[_i].pins);
    const char *message = ctl(3, "apply", &target, "fix.o");
    assert_has(message, refusals[_i].words[0]);
    assert_has(message, refusals[_i].words[1]);
    assert_answer(&target, "f", 1);
}
