/* Every kind of site, edited while threads execute or read it. */
#include "tests/support/product.h"

#include <signal.h>

static victim start_sites(void) {
    return start_victim_with("gcc -O2 -no-pie -fno-pic", victim_source("sites.c"), "");
}

typedef struct {
    const char *probe;
    const char *edit;  /* for `set` */
    const char *macro; /* the same in a patch file */
    const char *before, *after;
    bool must_stop;
} site_case;

static const site_case cases[] = {
    {"calls", "calls+6 two", "HOTPATCH_CALL(\"calls+6\", two)", "1", "2", false},
    {"calls", "calls+6 libc.so.6:getpagesize", "HOTPATCH_CALL(\"calls+6\", getpagesize)", "1",
     "4096", false},
    {"calls", "calls+6 nop", "HOTPATCH_SKIP_CALL(\"calls+6\")", "1", "3", false},
    {"short_jump", "short_jump+2 short_jump_third",
     "HOTPATCH_JUMP(\"short_jump+2\", \"short_jump_third\")", "1", "3", false},
    {"long_jump", "long_jump+2 long_jump_third",
     "HOTPATCH_JUMP(\"long_jump+2\", \"long_jump_third\")", "1", "3", false},
    {"long_jump", "long_jump+2 libc.so.6:getpagesize",
     "HOTPATCH_JUMP(\"long_jump+2\", \"getpagesize\")", "1", "4096", false},
    {"long_jump", "long_jump+2 never", "HOTPATCH_NEVER(\"long_jump+2\")", "1", "2", false},
    {"short_branch", "short_branch+2 short_branch_third",
     "HOTPATCH_JUMP(\"short_branch+2\", \"short_branch_third\")", "1", "3", false},
    {"long_branch", "long_branch+2 long_branch_third",
     "HOTPATCH_JUMP(\"long_branch+2\", \"long_branch_third\")", "1", "3", false},
    {"short_branch", "short_branch+2 never", "HOTPATCH_NEVER(\"short_branch+2\")", "1", "2", false},
    {"long_branch", "long_branch+2 never", "HOTPATCH_NEVER(\"long_branch+2\")", "1", "2", false},
    {"short_untaken", "short_untaken+2 always", "HOTPATCH_ALWAYS(\"short_untaken+2\")", "2", "1",
     false},
    {"long_untaken", "long_untaken+2 always", "HOTPATCH_ALWAYS(\"long_untaken+2\")", "2", "1",
     false},
    {"far_call", "far_call+1 libc.so.6:getpagesize", "HOTPATCH_FAR(\"far_call+1\", getpagesize)",
     "1", "4096", false},
    {"far_jump", "far_jump+0 two", "HOTPATCH_FAR(\"far_jump+0\", own_two)", "1", "2", false},
    {"calls_import", "labs@got two", "HOTPATCH_IMPORT(\"victim:labs\", own_two)", "1", "2", false},
    {"immediate8", "immediate8+2 -128", "HOTPATCH_IMMEDIATE(\"immediate8+2\", -128)", "1", "-128",
     false},
    {"immediate32", "immediate32+0 0xffffffff", "HOTPATCH_IMMEDIATE(\"immediate32+0\", 0xffffffff)",
     "1", "4294967295", false},
    {"immediate64", "immediate64+0 -2_000_000_000_000",
     "HOTPATCH_IMMEDIATE(\"immediate64+0\", -2000000000000)", "1", "-2000000000000", false},
    {"limit", "limit+2 100000 --expect 1000", "HOTPATCH_IMMEDIATE(\"limit+2\", 100000)", "0", "1",
     false},
    {"store", "store+9/immediate 5", "HOTPATCH_IMMEDIATE(\"store+9\", 5)", "1", "5", false},
    {"store", "store+18 -16", "HOTPATCH_DISPLACEMENT(\"store+18\", -16)", "1", "7", false},
    {"load8", "load8+9 0", "HOTPATCH_DISPLACEMENT(\"load8+9\", 0)", "1", "2", false},
    {"load32", "load32+9 320", "HOTPATCH_DISPLACEMENT(\"load32+9\", 320)", "3", "4", false},
    {"load_sib", "load_sib+9 -8", "HOTPATCH_DISPLACEMENT(\"load_sib+9\", -8)", "3", "1", false},
    {"load_sse", "load_sse+9 -8", "HOTPATCH_DISPLACEMENT(\"load_sse+9\", -8)", "3", "1", false},
    {"load_word", "load_word+14 -8", "HOTPATCH_DISPLACEMENT(\"load_word+14\", -8)", "3", "1",
     false},
    {"load_vex", "load_vex+9 -8", "HOTPATCH_DISPLACEMENT(\"load_vex+9\", -8)", "3", "1", false},
    {"add_offset", "add_offset+9 100", "HOTPATCH_DISPLACEMENT(\"add_offset+9\", 100)", "1", "100",
     false},
    {"load_global", "load_global+0 other_field",
     "HOTPATCH_REFERENCE(\"load_global+0\", &own_field)", "1", "2", false},
    {"compare_global", "compare_global+2 fields+8",
     "HOTPATCH_REFERENCE(\"compare_global+2\", &other_field)", "1", "0", false},
    {"switched", "switched+0 'jump switched_on'",
     "HOTPATCH_NOP_TO_JUMP(\"switched+0\", \"switched_on\")", "1", "2", false},
    {"small", "small -3", "HOTPATCH_DATA(\"small\", -3)", "1", "-3", false},
    {"variable", "variable 70000 --expect 1", "HOTPATCH_DATA(\"variable\", 70000)", "1", "70000",
     false},
    {"wide", "wide 0x100000000", "HOTPATCH_DATA(\"wide\", 1L << 32)", "1", "4294967296", false},
    {"literal", "literal/double 2.5", "HOTPATCH_DATA(\"literal\", 0x4004000000000000)", "10", "25",
     false},
    {"vtable", "vtable+8 two --expect one", "HOTPATCH_POINTER(\"vtable+8\", own_two)", "1", "2",
     false},
    {"callback", "callback two", "HOTPATCH_POINTER(\"callback\", two)", "1", "2", false},
    {"dispatch", "jump_table+4/relative dispatch_two",
     "HOTPATCH_POINTER(\"jump_table+4/relative\", dispatch_two)", "1", "2", false},
    {"read_cache", "cache/pair 2,two --reader read_cache --expect 1,one",
     "HOTPATCH_PAIR(\"cache\", 2, own_two); HOTPATCH_OFF_STACK(\"read_cache\")", "11", "22", true},
    {"one", "one 'return -5'", "HOTPATCH_RETURN(\"one\", -5)", "1", "-5", false},
    {"add_offset", "add_offset return:7", "HOTPATCH_RETURN(\"add_offset\", 7)", "1", "7", false},
    {"limit", "limit 'return 1'", "HOTPATCH_RETURN(\"limit\", 1)", "0", "1", true},
};

static const char declarations[] = SOURCE(
    long two(long), dispatch_two(long), count_barrier(long); extern long other_field;
    __attribute__((used)) static long own_field = 2;
    __attribute__((used)) static long own_two(long x) { return 2; });

static void assert_only_seen(victim *target, const site_case *site) {
    bool ascending = strtol(site->before, NULL, 10) < strtol(site->after, NULL, 10);
    ck_assert_str_eq(tell(target, "seen"), format("%s %s", ascending ? site->before : site->after,
                                                  ascending ? site->after : site->before));
}

TEST_EACH(each_kind_of_site_changes_under_running_threads, cases) {
    const site_case *site = &cases[_i];
    victim target = start_sites();
    build_patch("edit", format("%s %s;", declarations, site->macro));
    tell(&target, "spin %s 2", site->probe);
    for (int round = 0; round < 4; round++) {
        const char *mode = round % 2 ? "--immediate" : "";
        json_t *reply = round < 2 ? ctl_json(0, "set", &target, "%s --name edit --timeout 60 %s",
                                             site->edit, mode)
                                  : ctl_json(0, "apply", &target, "edit.o --timeout 60 %s", mode);
        bool stopped = json_is_true(json_at(reply, "change.threadsStopped"));
        ck_assert_msg(stopped == (!*mode || site->must_stop), "%s: %s", site->edit,
                      json_dumps(reply, 0));
        if (*mode && stopped)
            assert_has(json_dumps(reply, 0), "threads are stopped for the write, because");
        assert_only_seen(&target, site);
        assert_fresh(&target, site->after);
        ctl(0, "verify", &target, " ");
        ctl(0, "revert", &target, "edit --timeout 60 %s", mode);
        assert_only_seen(&target, site);
        assert_fresh(&target, site->before);
    }
    assert_pristine(target.pid);
}

static const char *const modes[] = {"", "--immediate"};

TEST_EACH(a_no_op_calls_c_and_disturbs_nothing, modes) {
    victim target = start_sites();
    tell(&target, "spin barrier 2");
    const char *site = find_site(&target, "barrier", "nop", "");
    ctl(0, "set", &target, "%s 'call count_barrier' %s", site, modes[_i]);
    ck_assert_str_eq(tell(&target, "seen"), "211 1211");
    ctl(0, "revert", &target, "%s %s", site, modes[_i]);
    ctl(0, "set", &target, "%s 'call count_barrier' --count %s", site, modes[_i]);
    assert_fresh(&target, "1211");
    ck_assert_int_ge(json_integer_value(json_at(ctl_json(0, "list", &target, " "),
                                                "processes.0.patches.0.sites.0.calls")),
                     2);
    ctl(0, "revert", &target, "%s %s", site, modes[_i]);
    build_patch("edit",
                format("%s static void mark(void) { extern long barrier_hits; barrier_hits = 2; } "
                       "HOTPATCH_NOP_TO_CALL(\"%s\", mark);",
                       declarations, site));
    ctl(0, "apply", &target, "edit.o --timeout 60 %s", modes[_i]);
    ck_assert_str_eq(tell(&target, "seen"), "1211 2211");
}

TEST_EACH(a_group_of_no_ops_flips_together, modes) {
    victim target = start_sites();
    tell(&target, "spin group 2");
    for (int round = 0; round < 20; round++) {
        /* A call that straddles the flip may pass the first site old and the second new. Never the
         * reverse, in whichever order the sites are given. */
        assert_fresh(&target, "0");
        const char *edits = round % 2 ? "group+2 jump:group_first group+8 jump:group_second"
                                      : "group+8 jump:group_second group+2 jump:group_first";
        assert_has(ctl(0, "set", &target, "%s --name group %s", edits, modes[_i]),
                   _i ? "threads not stopped" : "threads stopped");
        const char *seen = tell(&target, "seen");
        ck_assert_msg(strcmp(seen, "0 11") == 0 || strcmp(seen, "0 10 11") == 0, "%s", seen);
        assert_fresh(&target, "11");
        ctl(0, "revert", &target, "group %s", modes[_i]);
        seen = tell(&target, "seen");
        ck_assert_msg(strcmp(seen, "0 11") == 0 || strcmp(seen, "0 1 11") == 0, "%s", seen);
    }
}

static const char *const traps[][2] = {
    {"set", "one trap"}, {"set", "one trap --immediate"}, {"apply", "edit.o"}};

TEST_EACH(a_function_is_made_to_trap, traps) {
    victim target = start_sites();
    build_patch("edit", "HOTPATCH_TRAP(\"one\");");
    ctl(0, traps[_i][0], &target, "%s", traps[_i][1]);
    ctl(0, "revert", &target, "--all-patches");
    assert_answer(&target, "one", 1);
    assert_has(ctl(0, traps[_i][0], &target, "%s", traps[_i][1]), "ud2");
    fputs("one\n", target.input);
    ck_assert_int_eq(finish(&target, NULL), 128 + SIGILL);
}

static const char *const bindings[] = {"-Wl,-z,lazy", "-Wl,-z,now,-z,relro", "-fno-plt",
                                       "-Wl,-z,lazy -fcf-protection -Wl,-z,ibtplt"};

TEST_EACH(one_modules_import_is_rebound_and_others_are_left_alone, bindings) {
    build_library("libother", "gcc -O2", "long in_library(long x) { return getpagesize(); }");
    victim target = start_victim_with(format("gcc -O2 %s", bindings[_i]),
                                      victim_source("two_importers.c"), "-L. -lother");
    for (int round = 0; round < 2; round++) { /* unbound, then bound */
        json_t *reply = ctl_json(0, "set", &target,
                                 "getpagesize@got two --immediate --expect libc.so.6:getpagesize");
        ck_assert_str_eq(text_at(reply, "change.sites.0.sequence"), "atomic-word");
        ck_assert(json_is_true(json_at(reply, "change.threadsStopped")) ==
                  (round == 0 && strstr(bindings[_i], "lazy")));
        assert_answer(&target, "own", 2);
        assert_answer(&target, "library", 4096);
        ctl(0, "revert", &target, "getpagesize@got");
        assert_answer(&target, "own", 4096);
    }
    char *callers = ctl(0, "sites", &target, "--to libc.so.6:getpagesize");
    assert_has(callers, "victim:probe_own+0x");
    assert_has(callers, "libother.so:in_library+0x");
    assert_has(callers, "libother.so:getpagesize@got");
    assert_pristine(target.pid);
}

TEST(sites_lists_a_function_and_what_refers_to_a_symbol) {
    victim target = start_sites();
    json_t *sites = json_at(ctl_json(0, "sites", &target, "calls"), "sites");
    static const char *const expected[][4] = {{"calls", "entry", "push rbx; mov eax, 3", ""},
                                              {"calls+0x1", "immediate", "mov eax, 3", "3"},
                                              {"calls+0x6", "call", "call one", "one"}};
    ck_assert_uint_eq(json_array_size(sites), COUNT(expected));
    for (size_t i = 0; i < COUNT(expected); i++) {
        static const char *const keys[] = {"place", "kind", "before", "value"};
        for (size_t j = 0; j < COUNT(keys); j++)
            ck_assert_str_eq(text_at(json_array_get(sites, i), keys[j]), expected[i][j]);
    }
    ck_assert_str_eq(text_at(sites, "1.sequence"), "atomic-word");
    ck_assert_str_eq(text_at(sites, "2.sequence"), "spinlock-jump");
    ctl(0, "set", &target, "calls+6 two");
    assert_has(ctl(0, "sites", &target, "calls"), "call two");
    char *referrers = ctl(0, "sites", &target, "--to one");
    static const char *const places[] = {"victim:calls+0x6 ", "victim:far_call+0x1 ", "vtable+0x8 ",
                                         "callback ", "cache+0x8 "};
    for (size_t i = 0; i < COUNT(places); i++)
        assert_has(referrers, places[i]);
    assert_has(ctl(0, "sites", &target, "--to fields"), "victim:load_global+0 ");
}

TEST(a_patch_file_mixes_edits_with_replacements) {
    victim target = start_sites();
    build_patch("mix",
                format("%s %s", declarations,
                       SOURCE(HOTPATCH_REPLACE("one", own_two); HOTPATCH_IMMEDIATE("limit+2", 9000);
                              HOTPATCH_DATA("variable", 8); HOTPATCH_NEVER("long_jump+2");)));
    char *table = shell(0, "hotpatchctl inspect mix.o");
    assert_has(table, "limit+2      immediate  9000");
    assert_has(table, "long_jump+2  jump       never");
    ctl(0, "apply", &target, "mix.o");
    assert_answer(&target, "one", 2);
    assert_answer(&target, "limit", 1);
    assert_answer(&target, "variable", 8);
    assert_answer(&target, "long_jump", 2);
    ctl(0, "revert", &target, "mix");
    assert_answer(&target, "variable", 1);
    assert_pristine(target.pid);
}

static const char *const refusals[][3] = {
    {"calls+7 two", "not an instruction boundary", "> calls+0x6"},
    {"calls+0 5", "no kind of site", "push rbx"},
    {"calls+1 always", "of kind immediate", "mov eax, 3"},
    {"calls+6/immediate 5", "of kind call", "> calls+0x6"},
    {"calls+6 two+1", "not an instruction boundary", "> two"},
    {"calls+6 calls+1", "not a function's entry", ""},
    {"calls+6 5", "takes a place", ""},
    {"calls+600 two", "beyond the end", ""},
    {"calls 5", "return N", ""},
    {"immediate8+2 128", "the field has 8 bits", "add eax, 1"},
    {"immediate32+0 0x100000000", "the field has 32 bits", "mov eax, 1"},
    {"limit+2 0x80000000", "32 bits, signed", "cmp rdi"},
    {"load8+9 128", "8 bits", "r9"},
    {"short_jump+2 libc.so.6:labs", "127 bytes", "jmp"},
    {"load_global+0 libc.so.6:_IO_2_1_stdin_", "2 GiB", "rip"},
    {"store+9 5", "store+9/immediate", "rsp"},
    {"switched+0 two", "of kind nop", "nop"},
    {"small 256", "8 bits", ""},
    {"variable 1,000", "not a whole number", ""},
    {"variable 2.5", "/double", ""},
    {"variable 99999999999999999999", "not a whole number", ""},
    {"variable/64 1", "past the end", ""},
    {"fields+8 1", "fields+8/8", ""},
    {"variable nop", "is data", ""},
    {"calls+1/32 1", "is code", ""},
    {"cache/pair 2,two", "--reader", ""},
    {"variable 2 --expect 3", "holds 1, not the expected 3", ""},
    {"limit+2 2 --expect 999", "holds 1000", ""},
    {"calls+6 two --expect two", "holds one", ""},
    {"variable 2 wide 2 --expect 1 --expect 5", "wide holds 1", ""},
    {"variable 2 variable 3", "same site", ""},
    {"one 'return 2' one+0 3", "overlap", ""},
};

TEST(a_wrong_place_or_value_is_refused_with_the_disassembly) {
    victim target = start_sites();
    for (size_t i = 0; i < COUNT(refusals); i++) {
        char *output = ctl(3, "set", &target, "%s", refusals[i][0]);
        assert_has(output, refusals[i][1]);
        assert_has(output, refusals[i][2]);
    }
    assert_answer(&target, "variable", 1);
    assert_pristine(target.pid);
}

TEST(revert_does_not_overwrite_what_the_program_has_stored) {
    victim target = start_sites();
    ctl(0, "set", &target, "variable 5 limit+2 9000");
    tell(&target, "assign 77");
    assert_has(ctl(6, "revert", &target, "variable"), "it holds 4d 00 00 00");
    assert_answer(&target, "limit", 1);
    assert_has(ctl(0, "revert", &target, "variable --keep-drifted"), "variable keeps the bytes 4d");
    assert_answer(&target, "variable", 77);
    assert_answer(&target, "limit", 0);
    ctl(0, "set", &target, "variable 5");
    ctl(0, "revert", &target, "variable");
    assert_answer(&target, "variable", 77);
}

TEST_EACH(a_variable_that_threads_keep_changing_is_set, modes) {
    victim target = start_sites();
    tell(&target, "spin count 2");
    assert_has(ctl(3, "set", &target, "wide 0 --expect 1 %s", modes[_i]), "not the expected");
    ctl(0, "set", &target, "wide 2000000000000 %s", modes[_i]);
    assert_fresh(&target, "1");
}

TEST(edits_of_one_variable_stack_and_revert_in_any_order) {
    victim target = start_sites();
    ctl(0, "set", &target, "variable 2 --name a");
    ctl(0, "set", &target, "variable 3 --name b --expect 2");
    ctl(0, "revert", &target, "a");
    assert_answer(&target, "variable", 3);
    ctl(0, "revert", &target, "b");
    assert_answer(&target, "variable", 1);
}

/* First instructions that need care when they move. Each returns 5 for 0, and 6 for 1. */
static const char *const beginnings[] = {
    "mov rax, [rip + five]; add rax, rdi; ret",
    "cmp qword ptr [rip + five], 5; mov eax, 4; sete al; lea rax, [rax + rdi + 4]; ret",
    "test edi, edi; jz 1f; mov eax, 6; ret; 1: mov eax, 5; ret",
    "test edi, edi; {disp32} jz 1f; mov eax, 6; ret; 1: mov eax, 5; ret",
    "mov ecx, edi; jrcxz 1f; mov eax, 6; ret; 1: mov eax, 5; ret",
    "jmp 1f; ud2; ud2; 1: lea eax, [rdi + 5]; ret",
    "push rbx; .cfi_def_cfa_offset 16; call add_five; pop rbx; .cfi_def_cfa_offset 8; ret",
    "push rbx; .cfi_def_cfa_offset 16; call [rip + pointer]; pop rbx; .cfi_def_cfa_offset 8; ret",
    "{disp32} jmp add_five",
    "endbr64; lea eax, [rdi + 5]; ret",
};

TEST_EACH(a_wrapper_calls_the_code_that_it_replaced, beginnings) {
    victim target =
        start_victim(format("ASSEMBLY(f, \"%s\"); %s", beginnings[_i], victim_source("wrapped.c")));
    build_patch("wrap", patch_source("f_plus_ten.c"));
    ctl(0, "apply", &target, "wrap.o");
    assert_answer(&target, "f", 15016);
    ctl(0, "revert", &target, "wrap");
    assert_answer(&target, "f", 5006);
}
