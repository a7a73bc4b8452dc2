/* What the types and the language of the old code require of a change. */
#include "tests/support/product.h"

static const char *const described[] = {"gcc -O2 -g", "gcc -O2 -gdwarf-2 -gstrict-dwarf -no-pie",
                                        "clang -O2 -gdwarf-5"};

/* In the order of the values in victims/typed_data.c. */
static const struct {
    const char *place, *value;
    long tenths;
} typed_slots[] = {
    {"rate", "2", 20},       {"ratio", "-3", -30},       {"precise", "2.5", 25},
    {"fee", "1e3", 10000},   {"grid+40", "0x10", 160},   {"wave+4", "7", 70},
    {"config+2", "-9", -90}, {"config+4", "1.5f", 15},   {"config+24", "8", 80},
    {"count", "7", 70},      {"either/double", "3", 30},
};

TEST_EACH(set_takes_a_slots_type_from_debug_information, described) {
    victim target = start_victim_with(described[_i], victim_source("typed_data.c"), "");
    const long original_sum = ask(&target, "sum");
    long sum = original_sum;
    for (size_t i = 0; i < COUNT(typed_slots); i++) {
        sum += typed_slots[i].tenths - ask(&target, "tenths %zu", i);
        ctl(0, "set", &target, "--name slot%zu -- %s %s", i, typed_slots[i].place,
            typed_slots[i].value);
        assert_answer(&target, format("tenths %zu", i), typed_slots[i].tenths);
        assert_answer(&target, "sum", sum);
    }
    ctl(0, "revert", &target, "--all-patches");
    assert_answer(&target, "sum", original_sum);
}

TEST(set_refuses_a_value_that_the_type_cannot_hold) {
    static const struct {
        const char *arguments, *reason;
    } refused[] = {
        {"count 2.5", "has the type int"},
        {"count 3000000000", "the type int, which cannot hold"},
        {"config+2 40000", "which cannot hold"},
        {"total 9223372036854775808", "which cannot hold"},
        {"mask -- -2", "the type unsigned int, which cannot hold"},
        {"message 5", "the type pointer, which cannot hold"},
        {"is_open 2", "which cannot hold"},
        {"ratio 1e-60", "does not fit in a float"},
        {"ratio 1e60", "does not fit in a float"},
        {"rate count", "is floating-point"},
        {"rate/float 2", "leave out the /float"},
        {"rate+4 2", "name its start"},
        {"either 2", "union"},
        {"quad 2", "cannot be written here"},
        {"ratio 0x7fffffff", "its value or its bits"},
        {"rate 2 --expect 4", "holds 5, not the expected 4"},
    };
    victim target = start_victim_with(described[0], victim_source("typed_data.c"), "");
    long sum = ask(&target, "sum");
    for (size_t i = 0; i < COUNT(refused); i++)
        assert_has(ctl(3, "set", &target, "%s", refused[i].arguments), refused[i].reason);
    assert_answer(&target, "sum", sum);
    assert_has(ctl(0, "set", &target, "precise 2 --expect 5"), "--reader");
    assert_answer(&target, "tenths 2", 20);
    assert_has(ctl(0, "set", &target, "rate 0x4004000000000000"), "the bits of 2.5");
    assert_answer(&target, "tenths 0", 25);
}

TEST(set_takes_bits_in_hexadecimal_and_warns_of_a_constant) {
    victim target = start_victim_with(described[0], victim_source("typed_data.c"), "");
    assert_lacks(ctl(0, "set", &target, "count 0xfffffffe"), "constant");
    assert_answer(&target, "tenths 9", -20);
    ctl(0, "set", &target, "-- mask -1");
    assert_answer(&target, "mask", UINT32_MAX);
    assert_has(ctl(0, "set", &target, "limit 20"), "limit is a constant");
}

TEST(set_refuses_a_static_that_clang_has_shrunk_to_a_bit) {
    victim target = start_victim_with("clang -O2 -g", victim_source("typed_data.c"), "");
    assert_has(ctl(3, "set", &target, "workers 8"), "stores one bit");
    assert_answer(&target, "workers 0", 4);
    ctl(0, "set", &target, "workers/8 1");
    assert_answer(&target, "workers 0", 16);
}

TEST(set_finds_types_in_classes_templates_and_libraries) {
    static const char *const places[] = {"shop::derived::shared", "shop::object", "shop::object+8",
                                         "atomic_rate",           "rates+8",      "library_rate"};
    build_library("rates", "gcc -O2 -g0", "double library_rate = 5;");
    /* The program describes its copy of library_rate. On arm64 that takes a fixed address. */
    victim target = start_victim_with("g++ -O2 -g" BY_ARCH("", " -fno-pie -no-pie"),
                                      victim_source("typed_data.cc"), "./rates.so");
    for (size_t i = 0; i < COUNT(places); i++) {
        ctl(0, "set", &target, "%s 7", places[i]);
        assert_answer(&target, "sum", 30 + 2 * ((long)i + 1));
    }
}

TEST(a_patch_files_whole_number_is_converted_for_a_double) {
    victim target = start_victim_with(described[0], victim_source("typed_data.c"), "");
    build_patch("fix", SOURCE(HOTPATCH_DATA("rate", 2);));
    json_t *reply = ctl_json(0, "apply", &target, "fix.o");
    ck_assert_str_eq(text_at(reply, "change.sites.0.before"), "5");
    ck_assert_str_eq(text_at(reply, "change.sites.0.after"), "2");
    assert_answer(&target, "tenths 0", 20);
}

TEST(set_says_when_a_variables_type_is_unknown) {
    victim target = start_victim_with("gcc -O2 -g0", victim_source("typed_data.c"), "");
    assert_has(ctl(0, "set", &target, "count 7"), "the type of count is not known");
    assert_answer(&target, "tenths 9", 70);
    assert_has(ctl(3, "set", &target, "rate 2.5"), "/double");
    assert_lacks(ctl(0, "set", &target, "rate/double 2"), "not known");
    assert_answer(&target, "tenths 0", 20);
}

TEST(return_is_only_for_a_function_that_returns_an_integer) {
    static const char *const others[] = {"real", "several", "wide"};
    victim target = start_victim_with(described[0], victim_source("results.c"), "");
    for (size_t i = 0; i < COUNT(others); i++)
        assert_has(ctl(3, "set", &target, "%s 'return 7'", others[i]),
                   "does not return an integer");
    assert_answer(&target, "others", 203);
    assert_lacks(ctl(0, "set", &target, "whole 'return 7'"), "not known");
    assert_answer(&target, "whole", 7);
}

TEST(return_says_when_the_result_type_is_unknown) {
    victim target = start_victim_with("gcc -O2 -g0", victim_source("results.c"), "");
    assert_has(ctl(0, "set", &target, "whole 'return 7'"), "the result type of whole is not known");
    assert_answer(&target, "whole", 7);
}

#define GO_ANSWER "3 true 3 bad abc 1.5 abc abc 3"

static victim start_go(const char *flags) {
    shell(0, "CGO_ENABLED=0 go build %s -o victim %s/tests/victims/results.go", flags,
          source_directory);
    start_daemon();
    return run_victim("./victim");
}

static void assert_c_is_refused(victim *target, const char *entry) {
    build_patch("fix", format("static long other(void) { return 7; }\n"
                              "__attribute__((used)) static long (*old)(void);\n%s;",
                              entry));
    assert_has(ctl(3, "apply", target, "fix.o"), "the code there now is Go");
}

TEST(go_takes_no_c_and_returns_only_a_single_integer) {
    static const char *const others[] = {"parse", "name", "share", "find", "check"};
    victim target = start_go("");
    assert_c_is_refused(&target, "HOTPATCH_REPLACE(\"main.count\", other)");
    assert_c_is_refused(&target, "HOTPATCH_WRAP(\"main.count\", other, old)");
    assert_c_is_refused(&target, format("HOTPATCH_CALL(\"%s\", other)",
                                        find_site(&target, "main.main", "call", "main.count")));
    for (size_t i = 0; i < COUNT(others); i++)
        assert_has(ctl(3, "set", &target, "main.%s 'return 0'", others[i]), "exactly one integer");
    ck_assert_str_eq(tell(&target, "abc"), GO_ANSWER);
    ctl(0, "set", &target, "main.count 'return 7'");
    ctl(0, "set", &target, "main.allowed 'return false'");
    ck_assert_str_eq(tell(&target, "abc"), "7 false 3 bad abc 1.5 abc abc 7");
}

TEST(set_takes_the_type_of_a_go_variable_from_debug_information) {
    victim target = start_go("");
    assert_has(ctl(3, "set", &target, "runtime.buildVersion 9090"), "cannot be set as a whole");
    ctl(0, "set", &target, "main.rates+8 4");
    assert_has(tell(&target, "abc"), " 0.75 ");
}

TEST(go_without_debug_information_takes_no_c_and_no_return) {
    victim target = start_go("-ldflags=-w");
    assert_c_is_refused(&target, "HOTPATCH_REPLACE(\"main.count\", other)");
    assert_has(ctl(3, "set", &target, "main.count 'return 7'"), "result type is not known");
    ck_assert_str_eq(tell(&target, "abc"), GO_ANSWER);
}

TEST(c_that_cgo_has_linked_into_a_go_program_takes_c_but_no_go) {
    shell(0, "CGO_ENABLED=1 go build -o victim %s/tests/victims/with_c.go", source_directory);
    start_daemon();
    victim target = run_victim("./victim");
    assert_has(ctl(3, "redirect", &target, "c_price main.price"), "the new code is Go");
    assert_has(ctl(3, "redirect", &target, "main.price c_price"), "the new code is C");
    build_patch("fix", "static long seven(void) { return 7; }\n"
                       "HOTPATCH_REPLACE(\"c_price\", seven);");
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "price", 1007);
}
