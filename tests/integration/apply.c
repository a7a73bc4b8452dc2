/* The main job: apply, list, verify, revert. */
#include "tests/support/product.h"

#include <signal.h>

static victim start_shop(void) {
    build_patch("fix", patch_source("doubled_price.c"));
    return start_victim(victim_source("shop.c"));
}

/* Where the jump goes: on arm64 the victim may have been compiled with landing pads. */
static uint64_t entry_of(const victim *target, const char *function) {
    if (!IS_ARM64)
        return address_of(target, function);
    return strtoull(text_at(ctl_json(0, "sites", target, "%s", function), "sites.0.address"), NULL,
                    16);
}

TEST(revert_restores_every_byte) {
    victim target = start_shop();
    assert_answer(&target, "price 100", 120);
    char *output = ctl(0, "apply", &target, "fix.o");
    assert_has(output, "fix applied to");
    assert_has(output, "tied to no build");
    assert_answer(&target, "price 100", 220);
    assert_lacks(proc_file(target.pid, "maps"), "rwx");
    assert_has(ctl(0, "list", &target, " "), "fix    applied");
    assert_has(ctl(0, "verify", &target, " "), "fix: intact");
    ctl(0, "revert", &target, "fix");
    assert_answer(&target, "price 100", 120);
    assert_has(ctl(0, "list", &target, " "), "has no patches");
    assert_pristine(target.pid);
}

TEST(applying_and_reverting_twice_change_nothing) {
    victim target = start_shop();
    assert_has(ctl(0, "revert", &target, "fix"), "fix is not applied");
    ctl(0, "apply", &target, "fix.o");
    char *maps = proc_file(target.pid, "maps");
    assert_has(ctl(0, "apply", &target, "fix.o"), "already applied");
    ck_assert(json_is_false(json_at(ctl_json(0, "apply", &target, "fix.o"), "change.changed")));
    ck_assert_str_eq(proc_file(target.pid, "maps"), maps);
    ctl(0, "revert", &target, "fix");
    assert_answer(&target, "price 100", 120);
    assert_has(ctl(0, "revert", &target, "--all-patches"), "no patch is applied");
}

TEST(a_name_is_not_taken_twice) {
    victim target = start_shop();
    ctl(0, "apply", &target, "fix.o");
    build_patch("fix",
                SOURCE(static long other(long x) { return 1; } HOTPATCH_REPLACE("price", other);));
    assert_has(ctl(3, "apply", &target, "fix.o"), "taken by a patch with different content");
    assert_answer(&target, "price 100", 220);
}

TEST(a_dry_run_shows_the_instructions_and_leaves_no_trace) {
    victim target = start_shop();
    char *maps = proc_file(target.pid, "maps");
    char *output = ctl(0, "apply", &target, "--dry-run fix.o");
    assert_has(output, "before: ");
    assert_has(output, BY_ARCH("<vat_percent>", ", vat_percent"));
    assert_has(output, BY_ARCH("jmp", "b") " fixed [fix]");
    ck_assert_str_eq(proc_file(target.pid, "maps"), maps);
    assert_answer(&target, "price 100", 120);
    ctl(0, "apply", &target, "fix.o");
    assert_has(ctl(0, "revert", &target, "fix --dry-run"), "would be reverted");
    assert_answer(&target, "price 100", 220);
}

TEST(a_restarted_daemon_still_lists_and_reverts) {
    child daemon = start_daemon();
    victim target = start_shop();
    ctl(0, "apply", &target, "fix.o");
    stop_daemon(&daemon, SIGKILL);
    daemon = start_daemon();
    ck_assert_str_eq(text_at(ctl_json(0, "list", &target, " "), "processes.0.patches.0.name"),
                     "fix");
    ctl(0, "revert", &target, "fix");
    assert_answer(&target, "price 100", 120);
    stop_daemon(&daemon, SIGTERM);
    ck_assert_int_ne(access("socket", F_OK), 0);
}

TEST(a_forked_child_inherits_the_patch_and_reverts_alone) {
    victim parent = start_shop();
    ctl(0, "apply", &parent, "fix.o");
    victim offspring = parent;
    offspring.pid = (pid_t)ask(&parent, "fork");
    assert_answer(&offspring, "price 100", 220);
    assert_has(ctl(0, "verify", &offspring, " "), "fix: intact");
    ctl(0, "revert", &offspring, "fix");
    assert_answer(&offspring, "price 100", 120);
    assert_has(ctl(0, "verify", &parent, " "), "fix: intact");
}

TEST(the_client_starts_a_private_daemon) {
    REQUIRE(access(PROTO_DEFAULT_SOCKET, F_OK) != 0, "this machine runs the service");
    victim target = start_shop();
    shell(0, "env -u HOTPATCH_SOCKET hotpatchctl apply %d fix.o", target.pid);
    assert_answer(&target, "price 100", 220);
    assert_lacks(read_file("daemon.log", NULL), "Apply");
    assert_has(shell(1, "hotpatchctl --socket nowhere list"), "cannot connect to nowhere");
}

TEST(verify_shows_the_bytes_that_differ_at_a_site) {
    victim target = start_shop();
    ctl(0, "apply", &target, "fix.o");
    uint64_t site = entry_of(&target, "price");
    static const char gives_42[] =
        BY_ARCH("\xb8\x2a\x00\x00\x00\xc3", "\x40\x05\x80\x52\xc0\x03\x5f\xd6");
    poke(target.pid, site, gives_42, sizeof gives_42 - 1);
    assert_has(ctl(6, "verify", &target, " "), BY_ARCH("b8 2a 00 00 00", "40 05 80 52"));
    assert_has(ctl(0, "list", &target, " "), "drifted");
    ctl(6, "apply", &target, "fix.o");
    assert_has(ctl(6, "revert", &target, "fix"), "--keep-drifted");
    ctl(0, "revert", &target, "fix --keep-drifted");
    assert_answer(&target, "price 100", 42);
}

TEST(verify_shows_the_bytes_that_differ_in_the_patch) {
    victim target = start_shop();
    ctl(0, "apply", &target, "fix.o");
    uint64_t site = entry_of(&target, "price");
    int32_t distance = 0;
    peek(target.pid, site + BY_ARCH(1, 0), &distance, sizeof distance);
    distance = BY_ARCH(distance + 5, (int32_t)((uint32_t)distance << 6) / 16);
    poke(target.pid, site + (uint64_t)(int64_t)distance, "\xcc", 1);
    json_t *difference =
        json_at(ctl_json(6, "verify", &target, " "), "processes.0.patches.0.differences.0");
    ck_assert_str_eq(text_at(difference, "place"), "fixed [fix]");
    ck_assert_str_eq(text_at(difference, "found"), "cc");
    ctl(0, "revert", &target, "fix");
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "price 100", 220);
}

TEST(a_page_that_the_program_dropped_shows_as_drift) {
    victim target = start_shop();
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "drop_page", 0);
    assert_answer(&target, "price 100", 120);
    ctl(6, "verify", &target, " ");
    ctl(0, "revert", &target, "fix");
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "price 100", 220);
}

TEST(a_write_that_reads_back_wrong_rolls_all_sites_back) {
    start_faulty_daemon();
    victim target = start_shop();
    build_patch("two", patch_source("price_and_discount.c"));
    const char *fault = format("corrupt %lu", entry_of(&target, "discount") + 1);
    write_file("fault", fault, strlen(fault));
    assert_has(ctl(1, "apply", &target, "two.o"), "read back changed");
    assert_answer(&target, "both", 120099);
    assert_pristine(target.pid);
    ctl(0, "apply", &target, "two.o");
    assert_answer(&target, "both", 1002);
}

TEST(one_bad_site_keeps_all_others_out) {
    victim target = start_shop();
    build_patch("bad", format("%s HOTPATCH_REPLACE(\"discuont\", two);",
                              patch_source("price_and_discount.c")));
    assert_has(ctl(3, "apply", &target, "bad.o"), "victim:discount");
    assert_answer(&target, "both", 120099);
}

TEST(redirect_sends_a_function_or_one_call_elsewhere) {
    victim target = start_shop();
    const char *call = find_site(&target, "probe_both", "call", "price");
    ctl(0, "redirect", &target, "%s flat_price --name one-call", call);
    assert_answer(&target, "both", 7099);
    assert_answer(&target, "price 100", 120);
    ctl(0, "redirect", &target, "discount flat_price");
    assert_answer(&target, "both", 7007);
    assert_has(ctl(3, "redirect", &target, "flat_price discount"), "circle");
    assert_has(ctl(3, "redirect", &target, "price price"), "circle");
    assert_has(ctl(3, "redirect", &target, "price vat_percent"), "not code");
    ctl(0, "revert", &target, "discount");
    ctl(0, "revert", &target, "one-call");
    assert_answer(&target, "both", 120099);
    assert_pristine(target.pid);
}

TEST(a_replacement_that_only_calls_itself_is_refused) {
    victim target = start_shop();
    build_patch("loop", patch_source("price_calls_itself.c"));
    assert_has(ctl(3, "apply", &target, "loop.o"), "HOTPATCH_WRAP");
}

static void build_caller(const char *replaced, const char *called) {
    build_patch(called, format("long %s(long); static long more(long x) { return %s(x) + 1; }"
                               "HOTPATCH_REPLACE(\"%s\", more);",
                               called, called, replaced));
}

TEST(a_replacement_that_calls_itself_through_other_code_is_refused) {
    victim target = start_shop();
    build_caller("price", "probe_both");
    build_caller("price", "discount");
    build_caller("discount", "price");
    assert_has(ctl(3, "apply", &target, "probe_both.o"), "would never return");
    ctl(0, "apply", &target, "discount.o");
    assert_has(ctl(3, "apply", &target, "price.o"), "would never return");
    assert_answer(&target, "price 100", 100);
    ctl(0, "apply", &target, "price.o --replace");
    assert_answer(&target, "both", 120121);
}

TEST(a_landing_pad_stays_in_place) {
    build_patch("fix", patch_source("doubled_price.c"));
    victim target =
        start_victim_with("gcc -O2 " BY_ARCH("-fcf-protection", "-mbranch-protection=bti"),
                          victim_source("shop.c"), "");
    ctl(0, "apply", &target, "fix.o");
    uint8_t bytes[8];
    peek(target.pid, address_of(&target, "price"), bytes, sizeof bytes);
    ck_assert_mem_eq(bytes, BY_ARCH("\xf3\x0f\x1e\xfa", "\x5f\x24\x03\xd5"), 4);
    ck_assert(BY_ARCH(bytes[4] == 0xe9, bytes[7] >> 2 == 5)); /* a jump */
    assert_answer(&target, "price 100", 220);
}

TEST(generated_code_is_redirected_by_its_address) {
    victim target = start_victim(victim_source("anonymous_code.c"));
    long code = ask(&target, "generate");
    tell(&target, "spin run 4");
    ctl(0, "redirect", &target, "%#lx %#lx --name generated", code, code + 64);
    assert_fresh(&target, "2");
    ctl(0, "redirect", &target, "%#lx native --name far --immediate", code + 64);
    assert_fresh(&target, "3");
    ctl(0, "revert", &target, "--all-patches");
    assert_fresh(&target, "1");
}

TEST(inspect_and_symbols_describe_without_changing) {
    victim target = start_shop();
    build_patch("named", format("%s HOTPATCH_INFO(\"vat-2\", \"Doubles it\");",
                                patch_source("doubled_price.c")));
    char *output = shell(0, "hotpatchctl inspect named.o");
    assert_has(output, "vat-2");
    assert_has(output, "Doubles it");
    assert_has(output, "vat_percent");
    assert_has(output, "price  entry  fixed");
    assert_has(output, strtok(shell(0, "sha256sum named.o"), " "));
    output = ctl(0, "symbols", &target, "'*price'");
    assert_has(output, "victim:flat_price");
    assert_lacks(output, "discount");
    assert_has(ctl(0, "apply", &target, "named.o"), "vat-2 applied");
}
