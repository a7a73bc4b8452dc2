/* TLS descriptors, in patches and in the target; and functions that ask which module calls them. */
#include "tests/support/product.h"

#define DESCRIPTORS "gcc -O2 -fPIC -mtls-dialect=" BY_ARCH("gnu2", "desc")
#define TRADITIONAL "gcc -O2 -fPIC -mtls-dialect=" BY_ARCH("gnu", "trad")
#define LINKED "-Wl,--no-as-needed -L. -llocal"
/* Without spare room, glibc gives a library that is opened later no fixed offset. */
#define NO_SPARE_TLS "env GLIBC_TUNABLES=glibc.rtld.optional_static_tls=0 "

static const struct {
    const char *library, *patch, *inputs, *environment;
} dialects[] = {
    {DESCRIPTORS, DESCRIPTORS, LINKED, ""},
    {DESCRIPTORS, TRADITIONAL, LINKED, ""},
    {TRADITIONAL, DESCRIPTORS, LINKED, ""},
    {DESCRIPTORS, DESCRIPTORS, "-ldl", ""},
    {DESCRIPTORS, DESCRIPTORS, "-ldl", NO_SPARE_TLS},
    {DESCRIPTORS, TRADITIONAL, "-ldl", NO_SPARE_TLS},
};

static victim start_thread_local_user(const char *library, const char *inputs,
                                      const char *environment) {
    build_library("liblocal", library, victim_source("thread_local_library.c"));
    build_victim("gcc -O2", victim_source("thread_local_user.c"), inputs);
    start_daemon();
    return run_victim(format("%s./victim", environment));
}

TEST_EACH(a_patch_finds_each_threads_variables_in_either_dialect, dialects) {
    victim target = start_thread_local_user(dialects[_i].library, dialects[_i].inputs,
                                            dialects[_i].environment);
    build_patch_with("fix", dialects[_i].patch, patch_source("thread_locals.c"));
    tell(&target, "spin set_and_total 1 1");
    tell(&target, "spin set_and_total 1 2");
    ctl(0, "apply", &target, "fix.o");
    /* This thread has not used the library's variables yet, so its block may have to be allocated.
     */
    assert_answer(&target, "total", 760);
    assert_fresh(&target, "1761 2762");
}

/* In an executable, the linker turns the descriptor's call into a no-op. */
static const char *const descriptor_users[] = {LINKED, "liblocal.c"};

TEST_EACH(a_caller_keeps_its_registers_across_a_function_that_uses_a_tls_descriptor,
          descriptor_users) {
    build_library("liblocal", DESCRIPTORS, victim_source("thread_local_library.c"));
    victim target =
        start_victim_with(DESCRIPTORS, victim_source("thread_local_user.c"), descriptor_users[_i]);
    build_patch("fix", patch_source("clobbering_price.c"));
    assert_answer(&target, "total", 651);
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "total", 700);
}

static const char *const call_styles[] = {"gcc -O2 -fPIC", "gcc -O2 -fPIC -fno-plt"};

TEST_EACH(dlsym_and_dlopen_in_a_patch_act_for_the_patched_module, call_styles) {
    build_library("libplugin", "gcc", "int plugin;");
    shell(0, "mkdir private && mv libplugin.so private");
    build_library("libreal", "gcc -O2", "long answer(void) { return 7; }");
    build_library("libshim", "gcc -O2 -Wl,-rpath,private", "long answer(void) { return 1; }");
    victim target =
        start_victim_with("gcc -O2", "long answer(void); PROBE(answer) { return answer(); }",
                          "-Wl,--no-as-needed -L. -lshim -lreal -ldl");
    build_patch_with("fix", call_styles[_i], patch_source("calling_module.c"));
    ctl(0, "apply", &target, "fix.o");
    assert_answer(&target, "answer", 107);
}
