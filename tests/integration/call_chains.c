/* Callers keep their registers, whatever other patches are applied and in whatever order. */
#include "tests/support/product.h"

#include <limits.h>

#define CHAIN_COMPILER "gcc -O2 -fno-ipa-cp"
#define WIDE_VECTORS BY_ARCH("-mavx2", "")

static void build_price_patch(const char *place, const char *flags) {
    build_patch_with("fix", format("gcc -O2 -g -fPIC %s -DPLACE='\"%s\"'", flags, place),
                     patch_source("clobbering_price.c"));
}

/* One change sends the probe's call to `second`, and the other replaces that function. */
static const struct {
    const char *probe, *function, *kind, *second;
    long price;
} routes[] = {
    {"total", "price", NULL, "second_price", 12},
    {"total", "total", "call", "second_price", 12},
    {"total", "price", NULL, "wider_price", 14},
    {"total_by_jump", "jumps_to_price", "jump", "second_price", 12},
};

TEST_EACH(two_changes_on_one_call_chain_keep_the_callers_registers_in_any_order, routes) {
    victim target = start_victim_with(CHAIN_COMPILER, victim_source("call_chain.c"), "");
    const char *probe = routes[_i].probe;
    const char *place = routes[_i].function;
    if (routes[_i].kind)
        place = find_site(&target, place, routes[_i].kind, "price");
    const char *route = format("%s %s --name route", place, routes[_i].second);
    build_price_patch(routes[_i].second, "");

    ctl(0, "redirect", &target, "%s", route);
    assert_answer(&target, probe, 640 + routes[_i].price);
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, probe, 700);
    ctl(0, "revert", &target, "route");
    assert_answer(&target, probe, 651);
    ctl(0, "revert", &target, "fix");

    ctl(0, "apply", &target, "fix.o");
    ctl(0, "redirect", &target, "%s", route);
    assert_answer(&target, probe, 700);
    ctl(0, "revert", &target, "fix");
    assert_answer(&target, probe, 640 + routes[_i].price);
}

TEST(a_caller_is_found_through_two_redirects_and_beneath_a_newer_patch) {
    victim target = start_victim_with(CHAIN_COMPILER, victim_source("call_chain.c"), "");
    build_price_patch("third_price", "");
    ctl(0, "redirect", &target, "price second_price --name first");
    ctl(0, "redirect", &target, "second_price third_price --name second");
    ctl(0, "set", &target, "price 'return 7' --name cover");
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "total", 647);
    ctl(0, "revert", &target, "cover");
    assert_answer(&target, "total", 700);
}

/* What a change covers or leads to. The first four are the price functions. */
typedef enum {
    PRICE,
    SECOND,
    THIRD,
    WIDER,
    CALL_IN_TOTAL,
    JUMP_TO_PRICE,
    FIXED,
    WRAPPER
} chain_part;

static const struct {
    chain_part from, to;
} chain_changes[] = {
    {PRICE, SECOND},        {PRICE, WIDER},          {PRICE, WRAPPER}, {SECOND, THIRD},
    {WIDER, THIRD},         {SECOND, FIXED},         {THIRD, FIXED},   {CALL_IN_TOTAL, SECOND},
    {CALL_IN_TOTAL, WIDER}, {JUMP_TO_PRICE, SECOND},
};

/* The step at which each change was applied, or 0 while it is not. */
typedef int chain_state[COUNT(chain_changes)];

/* The index of the newest change of this part that was applied before the step, or -1. */
static int newest_change(const chain_state state, chain_part part, int before) {
    int newest = -1;
    for (int i = 0; i < (int)COUNT(chain_changes); i++)
        if (chain_changes[i].from == part && state[i] && state[i] < before &&
            (newest < 0 || state[i] > state[newest]))
            newest = i;
    return newest;
}

static long expected_total(const chain_state state, chain_part part) {
    long total = 650;
    for (int before = INT_MAX; part != FIXED;) {
        int change = newest_change(state, part, before);
        if (change < 0 && part <= WIDER)
            return total + 1 + part;
        chain_part next = change < 0 ? PRICE : chain_changes[change].to;
        total += next == WRAPPER ? 100 : 0;
        before = next == WRAPPER ? state[change] : INT_MAX;
        part = next == WRAPPER ? part : next;
    }
    return total + 50;
}

TEST(callers_keep_their_registers_through_random_applies_and_reverts) {
    victim target = start_victim_with(CHAIN_COMPILER, victim_source("call_chain.c"), "");
    const char *places[] = {"price",
                            "second_price",
                            "third_price",
                            "wider_price",
                            find_site(&target, "total", "call", "price"),
                            find_site(&target, "jumps_to_price", "jump", "price")};
    for (chain_part part = SECOND; part <= THIRD; part++) {
        build_price_patch(places[part], "");
        shell(0, "mv fix.o %s.o", places[part]);
    }
    build_patch_with("price", "gcc -O2 -g -fPIC", patch_source("more_for_price.c"));
    chain_state state = {0};
    unsigned seed = 1;
    for (int step = 1; step <= 80; step++) {
        int i = rand_r(&seed) % (int)COUNT(chain_changes);
        const char *place = places[chain_changes[i].from];
        if (state[i])
            ctl(0, "revert", &target, "change%d", i);
        else if (chain_changes[i].to >= FIXED)
            ctl(0, "apply", &target, "%s.o --name change%d", place, i);
        else
            ctl(0, "redirect", &target, "%s %s --name change%d", place, places[chain_changes[i].to],
                i);
        state[i] = state[i] ? 0 : step;
        assert_answer(&target, "total", expected_total(state, CALL_IN_TOTAL));
        assert_answer(&target, "total_by_jump", expected_total(state, JUMP_TO_PRICE));
    }
}

static const char *const rebuilt_callers[] = {"total", "total_by_jump"};

TEST(a_caller_that_lies_in_a_patch_keeps_its_registers_in_any_order) {
    const char *source = victim_source("call_chain.c");
    const char *build =
        format(CHAIN_COMPILER " -g -I%s/tests/victims chain.c %s/tests/victims/harness.c "
                              "-pthread -o victim",
               source_directory, source_directory);
    shell(0, "mkdir old new");
    write_file("old/chain.c", source, strlen(source));
    shell(0, "sed 's/c + d/c + d + 1000/' old/chain.c >new/chain.c && cd old && %s && mv victim ..",
          build);
    shell(1, "diff -u old/chain.c new/chain.c >more.diff");
    shell(0, "hotpatch-build -q --source old --diff more.diff --target victim -o more.hp -- %s",
          build);
    build_price_patch("price", "");
    start_daemon();
    victim target = run_victim("./victim");
    for (int round = 0; round < 2; round++) {
        ctl(0, "apply", &target, round ? "fix.o" : "more.hp");
        ctl(0, "apply", &target, round ? "more.hp" : "fix.o");
        for (size_t i = 0; i < COUNT(rebuilt_callers); i++)
            assert_answer(&target, rebuilt_callers[i], 1700);
        ctl(0, "revert", &target, "fix");
        assert_answer(&target, "total", 1651);
        ctl(0, "revert", &target, "more");
    }
}

TEST(a_wide_vector_is_kept_for_a_caller_further_up) {
    REQUIRE(IS_ARM64 || HAS_AVX2, "the processor has no AVX2");
    victim target =
        start_victim_with(CHAIN_COMPILER " " WIDE_VECTORS, victim_source("passing_vector.c"), "");
    build_price_patch("price", WIDE_VECTORS);
    assert_answer(&target, "total", 611);
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "total", 660);
}

TEST(a_caller_without_symbols_or_unwind_tables_keeps_its_registers) {
    build_victim(CHAIN_COMPILER " -fno-asynchronous-unwind-tables -fno-unwind-tables",
                 victim_source("call_chain.c"), "");
    uint64_t price = strtoul(shell(0, "nm victim | grep ' price$'"), NULL, 16);
    shell(0, "strip -o stripped victim");
    build_price_patch(format("stripped:%#lx", price), "");
    start_daemon();
    victim target = run_victim("./stripped");
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "total", 700);
    assert_answer(&target, "total_by_jump", 700);
}
