/* The edits of victims/sites_x86_64.h. */
#pragma once

#include "tests/integration/sites.h"

#define CALL "calls+6"
#define LIMIT "limit+2"
#define JUMP "long_jump+2"
#define FIRST_NOP "group+2"
#define SECOND_NOP "group+8"

static const site_case code_cases[] = {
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
    {"one", "one 'return -5'", "HOTPATCH_RETURN(\"one\", -5)", "1", "-5", false},
    {"add_offset", "add_offset return:7", "HOTPATCH_RETURN(\"add_offset\", 7)", "1", "7", false},
    {"limit", "limit 'return 1'", "HOTPATCH_RETURN(\"limit\", 1)", "0", "1", true},
};

static const char *const code_refusals[][3] = {
    {"calls+7 two", "not an instruction boundary", "> calls+0x6"},
    {"calls+0 5", "no kind of site", "push rbx"},
    {"calls+1 always", "of kind immediate", "mov eax, 3"},
    {"calls+6/immediate 5", "of kind call", "> calls+0x6"},
    {"calls+6 two+1", "not an instruction boundary", "> two"},
    {"calls+6 calls+1", "not a function's entry", ""},
    {"immediate8+2 128", "the field has 8 bits", "add eax, 1"},
    {"immediate32+0 0x100000000", "the field has 32 bits", "mov eax, 1"},
    {"limit+2 0x80000000", "32 bits, signed", "cmp rdi"},
    {"load8+9 128", "8 bits", "r9"},
    {"short_jump+2 libc.so.6:labs", "127 bytes", "jmp"},
    {"load_global+0 libc.so.6:_IO_2_1_stdin_", "2 GiB", "rip"},
    {"store+9 5", "store+9/immediate", "rsp"},
};

static const char *const sites_of_calls[][4] = {{"calls", "entry", "push rbx; mov eax, 3", ""},
                                                {"calls+0x1", "immediate", "mov eax, 3", "3"},
                                                {"calls+0x6", "call", "call one", "one"}};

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
