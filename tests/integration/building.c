/* What the Makefile does on machines and with flags other than ours. */
#include "tests/support/product.h"

#define REQUIRE_PLAIN_BUILD() REQUIRE(!IS_SANITIZED, "the sanitizers see nothing of make")

/* Runs make on a copy of the Makefile that may be edited, with ./build for its results. */
static char *make(const char *arguments) {
    return shell(0,
                 "cp -n %s/Makefile . && MAKEFLAGS= make --no-print-directory -C %s "
                 "-f $PWD/Makefile BUILD=$PWD/build %s",
                 source_directory, source_directory, arguments);
}

static size_t compilations(const char *variables) {
    return count_of(
        make(format("$PWD/build/obj/lib/base/range.c.o $PWD/build/obj/proto/text.c.o %s",
                    variables)),
        " -c -o ");
}

TEST(objects_are_rebuilt_when_their_compile_command_changes_and_only_then) {
    REQUIRE_PLAIN_BUILD();
    static const char quoted[] = "CFLAGS=\"-O0 -DWORDS='a, b'\"";
    ck_assert_uint_eq(compilations("CFLAGS=-O0"), 2);
    ck_assert_uint_eq(compilations("CFLAGS=-O0"), 0);
    ck_assert_uint_eq(compilations(quoted), 2);
    shell(0, "echo '# A remark.' >>Makefile");
    ck_assert_uint_eq(compilations(format("%s LDFLAGS=-s PREFIX=/opt", quoted)), 0);
    shell(0, "sed -i 's/-fvisibility=hidden/& -fno-plt/' Makefile");
    ck_assert_uint_eq(compilations(quoted), 1);
}

TEST(the_daemon_starts_without_ciphers_or_the_tables_of_other_processors) {
    const char *daemon = format("%s/bin/hotpatchd", build_directory);
    assert_lacks(shell(0, "ldd %s", daemon), "libzip");
    REQUIRE(access(format("%s/obj/libcapstone.a", build_directory), F_OK) == 0,
            "this build uses the shared capstone");
    assert_lacks(shell(0, "ldd %s", daemon), "libcapstone");
    char *symbols = shell(0, "nm --defined-only %s | grep _global_init", daemon);
    ck_assert_uint_eq(count_of(symbols, "\n"), 1);
}

TEST(without_libzip_only_a_jar_fails_and_the_message_names_the_library) {
    shell(0, "mkdir lib && for file in $(pkg-config --variable=libdir libzip)/libzip.so.*; do "
             ": >lib/${file##*/}; done; printf 'PK\\5\\6' >fix.jar");
    start_daemon_as("env LD_LIBRARY_PATH=lib hotpatchd");
    victim target = start_victim("OPAQUE long f(long x) { return 1; } PROBE(f) { return f(1); }");
    assert_has(shell(1, "hotpatchctl inspect fix.jar"), "cannot be read without libzip");
    ctl(0, "set", &target, "f 'return 2'");
    assert_answer(&target, "f", 2);
}

TEST(without_apt_the_packages_are_named_for_fedora_too) {
    char *list = shell(0, "PATH=/nowhere /bin/bash %s/.ci/packages build", source_directory);
    assert_has(list, " libdw-dev ");
    assert_has(list, " elfutils-devel ");
    assert_has(list, "To patch Java it needs a JDK");
}

TEST(a_build_without_a_jdk_patches_native_code_and_says_what_java_lacks) {
    REQUIRE_PLAIN_BUILD();
    assert_lacks(make("-n JAVA_HOME=/nowhere all"), "lib/java/agent/");
    static const char image[] = "$PWD/build/obj/lib/java/agent_image.S.o";
    assert_has(make(format("JAVA_HOME=/nowhere %s", image)), "cannot change Java methods");
    /* No other object depends on the JDK, so the rest is taken from this build. */
    make(format("BUILD=%s --eval \"link: ; cc -o $PWD/hotpatchd %s\"' $(DAEMON_OBJECTS) $(LIBRARY) "
                "$(DAEMON_LIBS)' link",
                build_directory, image));
    start_daemon_as("./hotpatchd");
    shell(0, "cp -r %s/tests/java/. .", build_directory);
    victim jvm = run_victim("java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData Shop");
    assert_has(ctl(3, "redirect", &jvm, "java:Cart.hot java:Cart.hotFixed"), "built without a JDK");
    assert_has(ctl(3, "apply", &jvm, "Cart.class"), "Install a JDK");
    assert_answer(&jvm, "call hot", 1);
    ck_assert_int_ne(access(format("/tmp/.java_pid%d", jvm.pid), F_OK), 0);
    ctl(0, "set", &jvm, "JVM_ActiveProcessorCount 'return 77' --allow-copies");
    assert_answer(&jvm, "call processors", 77);
    ck_assert_int_eq(finish(&jvm, NULL), 0);
    /* A JDK that is installed later is picked up. */
    assert_has(make(format("-n %s", image)), "-DAGENT=");
}
