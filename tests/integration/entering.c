/* Entering a replacement: what callers count on, and entries with no room for a jump. */
#include "tests/support/product.h"

static const char clobbering[] =
    "static void clobber(void) { char text[64]; snprintf(text, sizeof text, \"%f %s\", 1.5, \"x\");"
    "__asm__ volatile(\"mov $-1, %%rcx; mov %%rcx, %%rdx; mov %%rcx, %%rsi; mov %%rcx, %%rdi; mov "
    "%%rcx, %%r8; mov %%rcx, %%r9;"
    "mov %%rcx, %%r10; mov %%rcx, %%r11; .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; pcmpeqd "
    "%%xmm\\\\n, %%xmm\\\\n; .endr\" ::: "
    "\"rcx\", \"rdx\", \"rsi\", \"rdi\", \"r8\", \"r9\", \"r10\", \"r11\", \"xmm0\", \"xmm1\", "
    "\"xmm2\", \"xmm3\", \"xmm4\", \"xmm5\", \"xmm6\", "
    "\"xmm7\", \"xmm8\", \"xmm9\", \"xmm10\", \"xmm11\", \"xmm12\", \"xmm13\", \"xmm14\", "
    "\"xmm15\"); }";

/* `step` is 1 before the patch and 2 after it; the probe gives 1000 or 2000 unless values are lost.
 */
static const struct {
    const char *flags, *program, *replacement;
} callers[] = {
    {"",
     SOURCE(
         NOINLINE static long step(long x) { return x + 1; } OPAQUE long run(long a, long b, long c,
                                                                             long d, long e) {
             long sum = 0;
             for (long i = 0; i < a; i++)
                 sum += step(i) - i + (b ^ c) + (d - e) * i;
             return sum;
         } PROBE(run) { return run(1000, 5, 5, 7, 7); }),
     SOURCE(static long fixed(long x) {
         clobber();
         return x + 2;
     })},
    {"-fno-omit-frame-pointer",
     SOURCE(
         NOINLINE static long step(long x) { return x + 1; } OPAQUE long run(double a, double b,
                                                                             double c) {
             double sum = 0;
             for (long i = 0; i < 1000; i++)
                 sum += (step(i) - i) * a + b * i - c * i;
             return sum;
         } PROBE(run) { return run(1, 3, 3); }),
     SOURCE(static long fixed(long x) {
         clobber();
         return x + 2;
     })},
    {"-mavx2",
     SOURCE(
         typedef long four __attribute__((vector_size(32)));
         NOINLINE static long step(long x) { return x + 1; } OPAQUE long run(four *in) {
             four sum = {0}, weight = *in;
             for (long i = 0; i < 1000; i++) {
                 long s = step(i) - i;
                 sum += weight & (four){s, s, s, s};
             }
             return sum[3] + sum[2] - sum[1];
         } PROBE(run) {
             four in = {3, 3, 3, 3};
             return run(&in);
         }),
     SOURCE(static long fixed(long x) {
         clobber();
         __asm__ volatile("vzeroall");
         return x + 2;
     })},
    {"",
     SOURCE(
         NOINLINE static long step(long a, long b, long c, long d, long e, long f, long g, long h,
                                   long i) {
             return a + b + c + d + e + f + g + h + i;
         } long (*volatile pointer)(long, long, long, long, long, long, long, long, long) = step;
         OPAQUE long run(long n, double one) {
             double sum = 0;
             for (long i = 0; i < n; i++)
                 sum += step(i, -i, i, -i, i, -i, i, 1 - n, n - i) * one;
             return sum;
         } PROBE(run) { return run(999, 1) + pointer(0, 0, 0, 0, 0, 0, 0, 0, 1); }),
     SOURCE(
         static long fixed(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
             clobber();
             return 2 * (a + b + c + d + e + f + g + h + i);
         })},
    {"-fno-ipa-sra",
     SOURCE(
         struct big { long v[40]; }; NOINLINE static long step(struct big b, long i) {
             return b.v[i];
         } OPAQUE long run(struct big *b, long n, double one) {
             double sum = 0;
             for (long i = 0; i < n; i++)
                 sum += step(*b, 39 - (i & 1)) * one;
             return sum;
         } PROBE(run) {
             struct big b = {.v[38] = 1, .v[39] = 1};
             return run(&b, 1000, 1);
         }),
     SOURCE(
         struct big { long v[40]; }; static long fixed(struct big b, long i) {
             clobber();
             return 2 * b.v[i];
         })},
    /* Through a function that jumps to it, and one that calls it. */
    {"",
     SOURCE(
         NOINLINE static long step(long x) { return x + 1; } NOINLINE static long jumps(long x) {
             return step(x ^ 1);
         } NOINLINE static long calls(long x) {
             return jumps(x) - (x ^ 1);
         } OPAQUE long run(long a, long b, long c, long d, long e) {
             long sum = 0;
             for (long i = 0; i < a; i++)
                 sum += calls(i) + (b ^ c) + (d - e) * i;
             return sum;
         } PROBE(run) { return run(1000, 5, 5, 7, 7); }),
     SOURCE(static long fixed(long x) {
         clobber();
         return x + 2;
     })},
    /* The result passes through the old function untouched, and must not be restored. */
    {"-g",
     SOURCE(
         volatile long calls; NOINLINE static double step(double x) {
             calls++;
             return x;
         } OPAQUE long run(double one, double zero) {
             double sum = 0;
             for (long i = 0; i < 1000; i++)
                 sum += step(one) + zero;
             return sum;
         } PROBE(run) { return run(1, 0); }),
     SOURCE(static double fixed(double x) {
         clobber();
         return 2 * x;
     })},
    /* gcc does not align the stack for a leaf. */
    {"-O0",
     SOURCE(
         static long step(void) { return 1; } static long middle(long x) {
             return step() * x;
         } PROBE(run) { return middle(1000); }),
     SOURCE(static long fixed(void) {
         clobber();
         return 2 + (uintptr_t)__builtin_frame_address(0) % 16;
     })},
};

TEST_EACH(a_replacement_does_not_corrupt_a_caller_that_counts_on_the_old_code, callers) {
    REQUIRE(!strstr(callers[_i].flags, "avx2") || __builtin_cpu_supports("avx2"),
            "the processor has no AVX2");
    victim target = start_victim_with(format("gcc -O2 -fno-ipa-cp %s", callers[_i].flags),
                                      callers[_i].program, "");
    const char *fix = format("%s %s", clobbering, callers[_i].replacement);
    build_patch("fix", format("%s HOTPATCH_REPLACE(\"step\", fixed);", fix));
    assert_answer(&target, "run", 1000);
    tell(&target, "spin run 2");
    ctl(0, "apply", &target, "fix.o");
    assert_fresh(&target, "2000");
    ctl(0, "revert", &target, "fix --timeout 60");
    assert_fresh(&target, "1000");
}

TEST(a_retargeted_call_keeps_its_callers_registers) {
    victim target =
        start_victim_with("gcc -O2 -fno-ipa-cp",
                          format("%s %s OPAQUE long other(long x) { clobber(); return x + 2; }",
                                 callers[0].program, clobbering),
                          "");
    ctl(0, "redirect", &target, "%s other", find_site(&target, "run", "call", "step"));
    assert_answer(&target, "run", 2000);
}

TEST(a_doubtful_result_register_is_settled_by_the_patchs_debug_information) {
    victim target = start_victim_with("gcc -O2 -fno-ipa-cp",
                                      SOURCE(
                                          NOINLINE static double step(double x) {
                                              __asm__ volatile("");
                                              return x;
                                          } OPAQUE long run(double one, double zero) {
                                              return step(one) + zero;
                                          } PROBE(run) { return run(1, 0); }),
                                      "");
    const char *fix =
        SOURCE(static double fixed(double x) { return 2 * x; } HOTPATCH_REPLACE("step", fixed););
    build_patch("fix", fix);
    assert_has(ctl(3, "apply", &target, "fix.o"), "compile the patch with -g");
    build_patch_with("fix", "gcc -O2 -fPIC -g", fix);
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "run", 2);
}

#define GLOBAL(name, body)                                                                         \
    ".globl " name "; .type " name ", @function; " name ": .cfi_startproc; " body                  \
    "; .cfi_endproc; .size " name ", . - " name "; "
#define NEIGHBOUR GLOBAL("neighbour", "mov eax, 7; ret")
#define WALL GLOBAL("wall", ".rept 70; inc eax; .endr; ret")
#define WALL2 GLOBAL("wall2", ".rept 70; inc eax; .endr; ret")

/* f(3) is 3, and neighbour(3) is 7. */
static const struct {
    const char *code;
    const char *refusal, *wrapper_refusal;
} entries[] = {
    /* Short, with padding behind it; with padding nearby; with none. */
    {".p2align 4;" GLOBAL("f", "mov eax, edi; ret") ".p2align 4;" NEIGHBOUR, NULL, NULL},
    {".p2align 4;" GLOBAL("f", "mov eax, edi; ret") NEIGHBOUR ".p2align 5;" WALL, NULL, NULL},
    {WALL GLOBAL("f", "mov eax, edi; ret") NEIGHBOUR WALL2, "too short", "too short"},
    /* A loop into the first five bytes, with and without padding nearby. */
    {".p2align 4;" GLOBAL(
         "f", "xor eax, eax; 1: inc eax; cmp eax, edi; jne 1b; ret") ".p2align 5;" NEIGHBOUR,
     NULL, NULL},
    {WALL GLOBAL("f", "xor eax, eax; 1: inc eax; cmp eax, edi; jne 1b; ret") NEIGHBOUR WALL2, NULL,
     "branches into its own first bytes"},
    /* Another function enters there. */
    {".p2align 4;" GLOBAL("f", "mov eax, edi; 1: cdqe; nop; nop; ret") ".p2align 5;" GLOBAL(
         "neighbour", "mov eax, 7; jmp 1b"),
     NULL, NULL},
    {WALL GLOBAL("f", "mov eax, edi; 1: cdqe; nop; nop; ret")
         GLOBAL("neighbour", "mov eax, 7; {disp32} jmp 1b") WALL2,
     "may jump to f+0x2", "may jump"},
    /* A loop to the very start. */
    {".p2align 4;" GLOBAL("f", "1: lea eax, [rdi + 1]; dec eax; cmp eax, edi; jne 1b; ret")
         NEIGHBOUR,
     NULL, "loops back"},
    /* Across two pages. */
    {".p2align 12; .skip 4093, 0xcc;" GLOBAL(
         "f", "mov eax, edi; cdqe; nop; ret") ".p2align 5;" NEIGHBOUR,
     NULL, NULL},
};

TEST_EACH(an_entry_without_room_for_a_jump_is_patched_or_refused, entries) {
    victim target = start_victim(format(
        "__asm__(\".text; .intel_syntax noprefix; %s .att_syntax\"); long f(long), neighbour(long);"
        "PROBE(both) { return f(3) * 10 + neighbour(3); }",
        entries[_i].code));
    build_patch("fix",
                SOURCE(static long fixed(long x) { return 9; } HOTPATCH_REPLACE("f", fixed);));
    build_patch("wrap", SOURCE(static long (*old)(long); static long more(long x) {
                    return old(x) + 1;
                } HOTPATCH_WRAP("f", more, old);));
    tell(&target, "spin both 2");
    for (int round = 0; round < 4; round++) {
        const char *refusal = round < 2 ? entries[_i].refusal : entries[_i].wrapper_refusal;
        const char *mode = round % 2 ? "--immediate" : "";
        assert_has(
            ctl(refusal ? 3 : 0, "apply", &target, "%s %s", round < 2 ? "fix.o" : "wrap.o", mode),
            refusal ? refusal : "applied");
        const char *patched = round < 2 ? "97" : "47";
        ck_assert_str_eq(tell(&target, "seen"), refusal ? "37" : format("37 %s", patched));
        ctl(0, "revert", &target, "--all-patches %s", mode);
        assert_fresh(&target, "37");
    }
    if (!entries[_i].wrapper_refusal) {
        ctl(0, "apply", &target, "wrap.o");
        ctl(0, "apply", &target, "wrap.o --name again");
        assert_fresh(&target, "57");
        ctl(0, "revert", &target, "wrap");
        assert_fresh(&target, "47");
        ctl(0, "revert", &target, "again");
    }
    assert_pristine(target.pid);
}

TEST(an_operand_in_a_function_without_a_size_is_not_taken_for_a_jump) {
    /* Read from its second byte, the helper jumps two bytes into f, and nothing is padding. */
    victim target = start_victim(SOURCE(
        __asm__(".text; .p2align 4; .fill 144, 1, 0x50; .type helper, @function; helper: .byte "
                "0xb8, 0xeb, 5, 0, 0, 0xc3\n"
                ".intel_syntax noprefix\n" FUNCTION(
                    f, "push rbx; pop rbx; mov eax, 1; ret") ".att_syntax; .fill 144, 1, 0x50");
        long f(long); PROBE(f) { return f(x); }));
    ctl(0, "set", &target, "f 'return 2'");
    assert_answer(&target, "f", 2);
}

#define LOOP_AT(prologue)                                                                          \
    GLOBAL("session", prologue "; 1: call yield; test eax, eax; jne 1b; pop rax; ret")
#define SHORT_CALL GLOBAL("session", "push rax; call rdi; pop rax; ret")

/* In each, a suspended coroutine goes on within the first five bytes of `session`. */
static const struct {
    const char *code;
    long next_rounds; /* 0 if the redirect is refused */
} suspensions[] = {
    {".p2align 4;" LOOP_AT("push rax") ".p2align 5;" NEIGHBOUR, 0},
    {WALL LOOP_AT("sub rsp, 8") WALL2, 0},
    {".p2align 4;" LOOP_AT("sub rsp, 8") ".p2align 5;" NEIGHBOUR, 2},
    {WALL SHORT_CALL WALL2, 0},
    {".p2align 4;" SHORT_CALL ".p2align 5;" NEIGHBOUR, 102},
};

TEST_EACH(a_suspended_coroutine_is_never_resumed_inside_a_jump, suspensions) {
    victim target =
        start_victim(format("%s __asm__(\".text; .intel_syntax noprefix; %s .att_syntax\");",
                            victim_source("coroutine.c"), suspensions[_i].code));
    long next = suspensions[_i].next_rounds;
    assert_answer(&target, "resume", 1);
    assert_has(ctl(next ? 0 : 3, "redirect", &target, "session other_session"),
               next ? "uses coroutines" : "a coroutine that is suspended in that call");
    assert_answer(&target, "resume", next ? next : 2);
    ctl(0, "revert", &target, "--all-patches");
    assert_answer(&target, "resume", next ? next + 1 : 3);
}

TEST(a_coroutine_that_is_suspended_in_displaced_code_survives_the_revert) {
    victim target = start_victim(
        format("%s __asm__(\".text; .intel_syntax noprefix; %s .att_syntax\");",
               victim_source("coroutine.c"), ".p2align 4;" SHORT_CALL ".p2align 5;" NEIGHBOUR));
    build_patch(
        "wrap",
        "static void (*old)(void *); static void twice(void *step) { old(step); old(step); }"
        "HOTPATCH_WRAP(\"session\", twice, old);");
    ctl(0, "apply", &target, "wrap.o");
    assert_answer(&target, "resume", 1);
    ctl(0, "revert", &target, "wrap");
    assert_answer(&target, "resume", 2);
    ctl(0, "redirect", &target, "session other_session");
    assert_answer(&target, "resume", 103);
}

TEST(a_process_without_coroutines_gets_no_note_about_them) {
    victim target = start_victim("OPAQUE long f(long x) { return x; } PROBE(f) { return f(1); }");
    assert_lacks(ctl(0, "set", &target, "f 'return 2'"), "coroutine");
}

/* `last` ends .text. The only padding near it follows frame_dummy, which has neither a size nor an
 * unwind table; or there is none, and only the gap before .fini is left. */
static const struct {
    const char *flags, *code;
} last_functions[] = {
    {"", ".p2align 4;" GLOBAL("inner", "1: mov eax, 5; ret") GLOBAL("last", "jmp 1b")},
    {"-s", ".p2align 4;" GLOBAL("inner", "1: mov eax, 5; ret") GLOBAL("last", "jmp 1b")},
    {"", ".p2align 4;" WALL GLOBAL("inner", "1: mov eax, 5; ret")
             GLOBAL("last", "jmp 1b") ".section .fini; .p2align 4; .text;"},
};

TEST_EACH(a_short_function_at_the_end_of_its_section_can_be_replaced, last_functions) {
    build_library("liblast", format("gcc %s", last_functions[_i].flags),
                  format("__asm__(\".text; .intel_syntax noprefix; %s .att_syntax\");",
                         last_functions[_i].code));
    victim target = start_victim_with("gcc -O2", "long last(void); PROBE(last) { return last(); }",
                                      "-L. -llast");
    ctl(0, "set", &target, "last 'return 6'");
    assert_answer(&target, "last", 6);
    ctl(0, "revert", &target, "--all-patches");
    assert_answer(&target, "last", 5);
    assert_pristine(target.pid);
}
