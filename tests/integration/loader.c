/* What a patch's code may refer to, however it was compiled. */
#include "tests/support/product.h"

static const char library[] = SOURCE(
    long library_data = 500; static volatile long hidden_count = 60;
    NOINLINE static long hidden(long x) {
        return x + hidden_count;
    } OPAQUE long in_library(long x) { return hidden(x) + 1; });

static const char program[] = SOURCE(
    long in_library(long); long program_data = 1000; static volatile long file_static = 30;
    OPAQUE static long static_helper(long x) {
        return x + file_static;
    } OPAQUE long in_program(long x) { return static_helper(x) + 1; } PROBE(program) {
        return in_program(x);
    } PROBE(library) { return in_library(x); });

static victim start_with_library(const char *compiler) {
    build_library("libshop", "gcc -O2 -g", library);
    return start_victim_with(compiler, program, "-L. -lshop");
}

/* Calls, tail calls, conditional tail calls, a jump table, constants, data, bss, and pointers in
 * data. */
static const char rich_patch[] =
    SOURCE(extern long program_data; extern volatile long file_static; long static_helper(long);
           static const char *const words[] = {"one", "three", "eleven"};
           static long initialised = 7; static long zeroed[2000];
           static long (*volatile through)(long) = static_helper; static long fixed(long x) {
               switch (x) {
               case 0:
                   return program_data + file_static;
               case 1:
                   return static_helper(5);
               case 2:
                   return (long)strlen(words[initialised % 3]) + initialised++;
               case 3:
                   return ++zeroed[1999];
               case 4:
                   return through(1) + 1;
               case 5:
                   return (long)(x * 2.5 + atof("0.5"));
               case 6:
                   return snprintf(0, 0, "%s-%ld", words[x - 4], x);
               }
               return -1;
           } HOTPATCH_REPLACE("in_program", fixed););

static const char *const builds[][2] = {
    {"gcc -O2", "gcc -O2 -fPIC"},
    {"gcc -O2", "gcc -O0 -g"},
    {"gcc -O2", "gcc -O2 -fPIC -fno-plt -ffunction-sections -fdata-sections -fstack-protector-all"},
    {"gcc -O2", "gcc -O2 -fPIC -mcmodel=large"},
    {"gcc -O2", "gcc -O2 -fno-pic -mcmodel=large"},
    {"gcc -O2", "clang -Os -fPIC"},
    {"gcc -O2 -no-pie -fno-pic", "gcc -O2 -fPIC"},
    {"gcc -O2 -no-pie -fno-pic", "gcc -O2 -fno-pic"},
    {"gcc -O2 -no-pie -fno-pic", "clang -Os -fno-pic"},
};

TEST_EACH(a_patch_links_against_the_running_program, builds) {
    static const long expected[] = {1030, 35, 12, 1, 32, 13, 8, -1};
    victim target = start_with_library(builds[_i][0]);
    build_patch_with("fix", builds[_i][1], rich_patch);
    ctl(0, "apply", &target, "fix.o");
    for (size_t i = 0; i < COUNT(expected); i++)
        ck_assert_int_eq(ask(&target, "program %zu", i), expected[i]);
    ctl(0, "verify", &target, " ");
    ctl(0, "revert", &target, "fix");
    assert_answer(&target, "program 1", 32);
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "program 3", 2); /* its variables have kept their values */
}

static const char far_apart[] = SOURCE(
    extern long program_data, library_data; extern volatile long hidden_count;
    static long first(long x) { return program_data + library_data; } static long second(long x) {
        return program_data - library_data + hidden_count;
    } HOTPATCH_REPLACE("in_program", first);
    HOTPATCH_REPLACE("libshop.so:in_library", second););

static const char *const modes[] = {"", "--immediate"};

TEST_EACH(one_patch_spans_the_executable_and_a_distant_library, modes) {
    victim target = start_with_library("gcc -O2");
    build_patch("fix", far_apart);
    tell(&target, "spin library 2");
    ctl(0, "apply", &target, "fix.o %s", modes[_i]);
    assert_answer(&target, "program", 1500);
    assert_fresh(&target, "560");
    ctl(0, "verify", &target, " ");
    ctl(0, "revert", &target, "fix %s", modes[_i]);
    assert_fresh(&target, "61");
    assert_pristine(target.pid);
}

TEST(a_displacement_that_does_not_fit_is_refused) {
    victim target = start_with_library("gcc -O2");
    build_patch_with("fix", "gcc -O2 -fno-pic", far_apart);
    assert_has(ctl(3, "apply", &target, "fix.o"), "compile it with -fPIC");
    build_patch_with("fix", "gcc -O2 -fno-pic",
                     SOURCE(extern long program_data; static long fixed(long x) {
                         return (long)&program_data;
                     } HOTPATCH_REPLACE("in_program", fixed);));
    assert_has(ctl(3, "apply", &target, "fix.o"), "program_data is out of reach");
    assert_answer(&target, "program 1", 32);
}

TEST(a_patch_calls_ifuncs_that_the_target_never_imported) {
    build_library("libchoice", "gcc -O2",
                  SOURCE(
                      static long chosen(long x) { return x + 40; } static void *choose(void) {
                          return chosen;
                      } long never_called(long) __attribute__((ifunc("choose")));));
    victim target =
        start_victim_with("gcc -O2",
                          SOURCE(
                              OPAQUE long f(long x) { return x; } PROBE(f) { return f(x); }),
                          "-Wl,--no-as-needed -L. -lchoice");
    build_patch_with(
        "fix", "gcc -O2 -fPIC -fno-builtin",
        "#include <wchar.h>\n" SOURCE(long never_called(long); static long fixed(long x) {
            char first[16], second[16];
            strcpy(first, "abc");
            memcpy(second, first, 4);
            return never_called(x) + (long)(strlen(second) + wcslen(L"12") + strspn("aab", "a")) +
                   (wcsrchr(L"a", 'b') != 0);
        } HOTPATCH_REPLACE("f", fixed);));
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "f 100", 147);
}

TEST(a_patch_reads_copy_relocated_variables_and_errno) {
    victim target = start_victim(SOURCE(
        OPAQUE long f(long x) { return 0; } PROBE(f) {
            optind = 9;
            stdout = stdout;
            errno = 70;
            long result = f((long)stdout);
            return result + errno;
        }));
    build_patch("fix", SOURCE(static long fixed(long x) {
                    long seen = optind * 1000 + errno * 10 + (x == (long)stdout);
                    errno = 20000;
                    return seen;
                } HOTPATCH_REPLACE("f", fixed);));
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "f", 29701);
}

static const char *const tls_builds[][3] = {
    {"gcc -O2", "gcc -O2 -fPIC", "-L. -ltls"},
    {"gcc -O2", "clang -O2 -fPIC", "-L. -ltls"},
    {"gcc -O2 -static", "gcc -O2 -fPIC", "libtls.c"},
    {"gcc -O2 -static", "gcc -O2", "libtls.c"},
};

TEST_EACH(a_patch_reads_each_threads_own_variables, tls_builds) {
    build_library("libtls", "gcc -O2",
                  SOURCE(__thread long in_library = 1;
                         static __thread volatile long private_one = 2; void set_library(long x) {
                             in_library = x;
                             private_one = 3;
                         }));
    victim target = start_victim_with(
        tls_builds[_i][0],
        SOURCE(
            __thread char filler[13] = "x"; __thread long own __attribute__((aligned(64)));
            void set_library(long); OPAQUE long f(long x) { return filler[0] == 0; } PROBE(f) {
                own = x;
                set_library(x * 10);
                return f(0);
            }),
        tls_builds[_i][2]);
    build_patch_with(
        "fix", tls_builds[_i][1],
        SOURCE(
            extern __thread long own, in_library, private_one; static long fixed(long x) {
                return own + in_library + private_one * 100;
            } HOTPATCH_REPLACE("f", fixed);));
    tell(&target, "spin f 1 1");
    tell(&target, "spin f 1 2");
    ctl(0, "apply", &target, "fix.o");
    assert_fresh(&target, "311 322");
}
