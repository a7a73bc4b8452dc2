/* What people type, and what targets hold. */
#include "client/ctl/command.h"
#include "patch/request/edit.h"
#include "program/place_name.h"
#include "tests/support/product.h"

static const char *const places[][2] = {
    {"price", "|price||"},
    {"libz.so.1:inflate", "libz.so.1,|inflate||"},
    {"shop:util.c:parse+16", "shop,util.c,|parse||+16"},
    {" main + 0X2C ", "|main||+44"},
    {"<main+0x2c>", "|main||+44"},
    {"f+010", "|f||+10"},
    {"memcpy@@GLIBC_2.14", "|memcpy|GLIBC_2.14|"},
    {"shop::Cart::total(int) const", "|shop::Cart::total(int) const||"},
    {"libstdc++.so.6:a::operator+(int)+4", "libstdc++.so.6,|a::operator+(int)||+4"},
    {"name[abi:cxx11]()", "|name[abi:cxx11]()||"},
    {"shop:0x1130+0", "shop,|0x1130||+0"},
    {"shop:util.c:0x1130", "shop,util.c,|0x1130||"},
    {"", NULL},
    {"a:", NULL},
    {":f", NULL},
    {"a:b:c:d", NULL},
    {"1130", NULL},
    {"f+2c", NULL},
    {"0x", NULL},
    {"0x10000000000000000", NULL},
};

TEST_EACH(a_place_parses_or_is_refused, places) {
    HP_SCRATCH(arena);
    hp_place_name name;
    hp_error *error = hp_parse_place(&arena, places[_i][0], &name);
    if (!places[_i][1]) {
        assert_has(error ? error->message : NULL, "is not a place");
        return;
    }
    ck_assert_ptr_null(error);
    const char *qualifiers = "";
    for (size_t i = 0; i < name.qualifier_count; i++)
        qualifiers = format("%s%s,", qualifiers, name.qualifiers[i]);
    ck_assert_str_eq(format("%s|%s|%s|%s", qualifiers,
                            name.symbol ? name.symbol : format("%#lx", name.address),
                            name.version ? name.version : "",
                            name.has_offset ? format("+%lu", name.offset) : ""),
                     places[_i][1]);
}

static const struct {
    const char *text;
    double seconds; /* negative if it is no duration */
} durations[] = {{"5", 5},       {"1.5s", 1.5},     {".5", 0.5},
                 {"100ms", 0.1}, {" 100 MS ", 0.1}, {"250us", 0.00025},
                 {"2min", 120},  {"0", 0},          {"", -1},
                 {"s", -1},      {"1,5", -1},       {"1e3", -1},
                 {"0x10", -1},   {"nan", -1},       {"5 s x", -1},
                 {"25h", -1},    {"1h30m", 5400},   {"1 min 2.5s", 62.5},
                 {"1h30", -1},   {"1 5ms", -1},     {"1m1h", -1},
                 {"23h61m", -1}};

TEST_EACH(a_duration_parses_or_is_refused, durations) {
    double seconds = -1;
    ck_assert(command_parse_duration(durations[_i].text, &seconds) == (durations[_i].seconds >= 0));
    if (durations[_i].seconds >= 0)
        ck_assert_double_eq_tol(seconds, durations[_i].seconds, 1e-9);
}

TEST(room_is_found_below_the_site_and_never_under_the_stack) {
    HP_SCRATCH(arena);
    hp_mappings mappings;
    uint64_t start = 0;
    ck_assert_ptr_null(
        hp_parse_mappings(&arena,
                          format("00400000-00500000 r-xp 00000000 fe:00 12   /a b (deleted)\n"
                                 "7f0000000000-7f0000100000 rw-p 00000000 00:00 0 \n"
                                 "7ffd00000000-7ffd00021000 rw-p 00000000 00:00 0   [stack]\n"),
                          &mappings));
    ck_assert_str_eq(mappings.items[0].path, "/a b (deleted)");
    hp_ranges taken = {0};
    ck_assert(hp_find_room(&mappings, &taken, hp_reach(0x401000), 0x401000, 0x10000, &start));
    ck_assert_uint_eq(start, 0x3f0000);
    /* Too large for the gap below: as far above the heap as it can be. */
    ck_assert(hp_find_room(&mappings, &taken, hp_reach(0x401000), 0x401000, 0x400000, &start));
    ck_assert_uint_eq(start + 0x400000, hp_reach(0x401000).end);
    ck_assert(
        !hp_find_room(&mappings, &taken, hp_reach(0x7ffd00000000), 0x7ffd00000000, 0x1000, &start));
    /* With all below a library taken, the far end of the stack's gap will do. */
    const uint64_t library = 0x7f0000000000;
    hp_range stacks = {library - (UINT64_C(4) << 30), library};
    ck_assert(hp_find_room(&mappings, &(hp_ranges){&stacks, 1, 0}, hp_reach(library), library,
                           0x10000, &start));
    ck_assert(start >= library + 0x100000 && hp_contains(hp_reach(library), start + 0xffff));
}

TEST(a_damaged_patch_file_is_read_or_refused) {
    build_patch("fix", SOURCE(long g(long); static long (*old)(long); static long f(long x) {
                    return g(x) + old(x);
                } HOTPATCH_WRAP("f", f, old);
                              HOTPATCH_INFO("a", "b"); HOTPATCH_BIND(g, "a.c:g");));
    size_t size = 0;
    const char *sound = read_file("fix.o", &size);
    char *copy = malloc(size);
    uint64_t seed = 1;
    int refused = 0;
    for (int round = 0; round < 20000; round++) {
        HP_SCRATCH(arena);
        hp_request request;
        memcpy(copy, sound, size);
        for (int hits = round % 4; hits >= 0; hits--)
            copy[next_random(&seed) % size] = (char)next_random(&seed);
        hp_error *error = hp_request_from_patch(&arena, "fix", copy, size, &request);
        if (error && error->code != HOTPATCH_REFUSED)
            ck_abort_msg("round %d: %s", round, error->message);
        refused += !hp_succeeded(error);
    }
    ck_assert(refused > 2000 && refused < 19000);
}
