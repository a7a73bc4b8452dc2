/* Recompiled Java. The old library with a patch must do what the new library does by itself. */
#include "tests/integration/jvm.h"

static const char *const probes[] = {"Session user",    "Library methods", "Library classes",
                                     "Library statics", "Library asserts", "Library switches",
                                     "Library lambdas", "Library routes",  "Library$Xml parser"};

static const struct {
    const char *old, *new, *package;
} builds[] = {{"old", "new", "acme"}, {"old8", "new8", "shaded.acme"}};

static void deploy(victim *host, const char *app, const char *jar, size_t build) {
    tell(host, "deploy %s %s.jar", app, jar);
    ck_assert_str_eq(tell(host, "call %s %s.Library register", app, builds[build].package),
                     "registered");
}

/* Each answer is on a line of its own. */
static char *ask_all(victim *host, const char *app, size_t build) {
    char *all = format("%s", "");
    for (size_t i = 0; i < COUNT(probes); i++)
        all = format("%s%s\n", all,
                     tell(host, "call %s %s.%s", app, builds[build].package, probes[i]));
    return all;
}

static void assert_all_differ(char *one, char *other) {
    for (size_t i = 0; i < COUNT(probes); i++)
        ck_assert_str_ne(strsep(&one, "\n"), strsep(&other, "\n"));
}

static void assert_keeps_names(victim *host, const char *app, size_t build) {
    ck_assert_str_eq(tell(host, "call %s %s.Library names", app, builds[build].package),
                     "customer");
}

static void check_build(victim *host, size_t build) {
    deploy(host, "reference", builds[build].new, build);
    deploy(host, "running", builds[build].old, build);
    const char *fixed = ask_all(host, "reference", build);
    const char *unfixed = ask_all(host, "running", build);
    assert_all_differ(strdup(fixed), strdup(unfixed));
    shell(0, "hotpatch-build --target %s.jar --new %s.jar -o fix.hp", builds[build].old,
          builds[build].new);

    assert_has(ctl(0, "apply", host, "fix.hp"), "left alone: another version");
    ck_assert_str_eq(ask_all(host, "running", build), fixed);
    assert_keeps_names(host, "running", build);
    deploy(host, "later", builds[build].old, build);
    ck_assert_str_eq(ask_all(host, "later", build), fixed);
    ctl(0, "verify", host, " ");
    ctl(0, "revert", host, "fix");
    ck_assert_str_eq(ask_all(host, "running", build), unfixed);
    ck_assert_str_eq(ask_all(host, "later", build), unfixed);
    assert_keeps_names(host, "running", build);

    /* The rebuilt jar does as well, where it is clear which copies it is for. */
    deploy(host, "plain", builds[build].old, build);
    assert_has(ctl(3, "apply", host, "%s.jar", builds[build].new), "choose one with --loader");
    ctl(0, "apply", host, "%s.jar --loader plain --name plain", builds[build].new);
    ck_assert_str_eq(ask_all(host, "plain", build), fixed);
    ctl(0, "revert", host, "plain");
}

TEST(a_fix_with_new_methods_classes_lambdas_and_statics_does_what_the_new_jar_does) {
    victim host = start_host();
    for (size_t build = 0; build < COUNT(builds); build++)
        check_build(&host, build);
    finish_java(&host);
}

TEST(a_refusal_of_two_jars_names_every_obstacle) {
    static const char *const obstacles[] = {
        "adds the instance field acme.Library.depth of type int",
        "adds the enum constant acme.Library$Role.ROOT",
        "adds the constructor acme.Library.<init>(I)V",
        "adds acme.Library.hashCode()I, which overrides a method of java.lang.Object",
        "changes the static initialiser of acme.Library,",
        "acme.Library.port()I, which only a static initialiser calls",
        "acme.Library$Level.compute()I, which only a static initialiser calls",
        "changes the static initialiser of acme.Library$Shared,",
        "changes what acme.Session extends or implements",
        "changes the annotations of acme.Session.close()V",
        "changes the modifiers of acme.Session.open()V",
    };
    shell(0, "cp %s/tests/java/*.jar .", build_directory);
    const char *message = shell(3, "hotpatch-build --target old.jar --new bad.jar -o fix.hp");
    for (size_t i = 0; i < COUNT(obstacles); i++)
        assert_has(message, obstacles[i]);
    ck_assert_int_ne(access("fix.hp", F_OK), 0);
    assert_has(shell(3, "hotpatch-build --target old.jar --new old.jar -o fix.hp"),
               "the same code");
    assert_has(shell(3, "hotpatch-build --target old.jar --new new8.jar -o fix.hp"),
               "no class in common");
    assert_has(shell(3, "hotpatch-build --target old.jar --new /bin/sh -o fix.hp"), "is not a jar");
}

TEST(new_code_is_linked_before_it_is_let_in) {
    victim host = start_host();
    shell(0, "hotpatch-build --target old-client.jar --new new-client.jar -o client.hp");
    ctl(0, "apply", &host, "client.hp");
    tell(&host, "deploy whole old-client.jar old-lookup.jar");
    tell(&host, "deploy alone old-client.jar");
    ck_assert_str_eq(call_in(&host, "whole", "Client send"), "checked");
    ck_assert_str_eq(call_in(&host, "alone", "Client send"), "plain");
    assert_has(ctl(6, "verify", &host, " "), "needs the class acme.Resolver");
    ctl(0, "revert", &host, "client");
    assert_has(ctl(3, "apply", &host, "client.hp"), "ClassNotFoundException: acme.Resolver");
    const char *message = ctl(3, "apply", &host, "bad-client.jar");
    assert_has(message, "uses acme.Session");
    assert_has(message, "uses jdk.internal.misc.VM: java.lang.IllegalAccessException");

    tell(&host, "deploy library bad.jar");
    call_in(&host, "library", "Session user");
    shell(0, "hotpatch-build --target old.jar --new new.jar -o fix.hp");
    assert_has(ctl(3, "apply", &host, "fix.hp"), "made for another version of acme.");
    tell(&host, "deploy old old.jar");
    const char *unfixed = call_in(&host, "old", "Library switches");
    /* That version shares some of the changed classes. It is left alone, now and when it comes. */
    ctl(0, "apply", &host, "fix.hp");
    tell(&host, "deploy later bad.jar");
    tell(&host, "load later acme.Library$Menu acme.Library");
    ck_assert_str_ne(call_in(&host, "old", "Library switches"), unfixed);
    assert_has(call_in(&host, "library", "Library switches"), unfixed);
    assert_has(call_in(&host, "later", "Library switches"), unfixed);
    ctl(0, "verify", &host, " ");
    ctl(0, "revert", &host, "fix");
    assert_has(ctl(3, "apply", &host, "new/acme/Library.class --loader \"'old'\""),
               "whose number may have changed its meaning");
    assert_has(ctl(0, "list", &host, " "), "has no patches");
    finish_java(&host);
}

/* Makes NAME.war, with the library in a nested jar whose Session is for Java 9 and later. */
static void pack_war(const char *name, const char *session) {
    shell(0,
          "name=%s && mkdir -p $name/WEB-INF/lib $name.d && cd $name.d && cp -r ../old/acme . && "
          "install -Dt META-INF/versions/9/acme ../%s/acme/Session.class && "
          "install -Dt META-INF/versions/999/acme ../old/acme/Session.class && "
          "echo 'Multi-Release: true' >META-INF/MANIFEST.MF && echo $name >messages.properties && "
          "zip -qr ../$name/WEB-INF/lib/library.jar . && cd ../$name && zip -qr ../$name.war .",
          name, session);
}

/* Adds unchanged classes to the jars, far more than a patch may change. */
static void add_filler(const char *jars) {
    size_t size = 0;
    char *class = read_file("old/acme/Resolver.class", &size);
    char *name = memmem(class, size, "acme/Resolver", strlen("acme/Resolver"));
    shell(0, "mkdir -p filler/acme");
    for (int i = 0; name && i < 1500; i++) {
        const char *other = format("acme/Fill%04d", i);
        for (size_t at = 0; other[at]; at++)
            name[at] = other[at];
        write_file(format("filler/acme/Fill%04d.class", i), class, size);
    }
    shell(0, "cd filler && for jar in %s; do zip -qr ../$jar .; done", jars);
}

TEST(nested_multi_release_and_big_jars_give_only_their_changed_classes) {
    victim host = start_host();
    pack_war("before", "old");
    pack_war("after", "new");
    const char *report = shell(0, "hotpatch-build --target before.war --new after.war -o fix.hp");
    assert_has(report, "acme.Session.user()Ljava/lang/String;  on Java 9 and later");
    assert_has(report, "carries only code:\n  messages.properties");
    tell(&host, "deploy app before/WEB-INF/lib/library.jar");
    ck_assert_str_eq(call_in(&host, "app", "Session user"), "anyone");
    /* Spring Boot puts a launch script before a jar, with or without correcting its offsets. */
    shell(0, "echo '#!/bin/sh' | cat - after.war | tee script.jar >corrected.jar && zip -qA "
             "corrected.jar");
    static const char *const patches[] = {"fix.hp", "after.war", "script.jar", "corrected.jar"};
    for (size_t i = 0; i < COUNT(patches); i++) {
        ck_assert_uint_eq(count_of(ctl(0, "apply", &host, "%s", patches[i]), "recompiled"), 1);
        ck_assert_str_eq(call_in(&host, "app", "Session user"), "owner");
        ctl(0, "revert", &host, "--all-patches");
    }
    tell(&host, "undeploy app");

    add_filler("old.jar new.jar");
    tell(&host, "deploy big old.jar");
    call_in(&host, "big", "Session user");
    assert_lacks(ctl(0, "apply", &host, "new.jar"), "Fill");
    ck_assert_str_eq(call_in(&host, "big", "Session user"), "owner");
    assert_lacks(ctl(0, "symbols", &host, "'java:acme.*'"), "Fill");
    finish_java(&host);
}

/* Makes NAME.hp of one of the fixes in tests/victims/java/cases. */
static const char *build_case(int status, const char *name) {
    return shell(status,
                 "name=%s && cp %s/tests/java/cases/$name-*.jar . && "
                 "hotpatch-build --target $name-old.jar --new $name-new.jar -o $name.hp",
                 name, build_directory);
}

static const char *probe_case(victim *host, const char *app, const char *name) {
    return tell(host, "call %s %s.T probe", app, name);
}

TEST(a_java_fix_that_would_act_like_neither_build_is_refused) {
    static const char *const cases[][2] = {
        {"unhidden_field", "B.limit, which would go on hiding an inherited member"},
        {"unhidden_foreign_field", "B.modCount, which would go on hiding"},
        {"unhidden_method", "B.f()I, which would go on hiding"},
        {"hidden_method", "B.f()I, but the unchanged hidden_method.User.get()I would miss it"},
        {"hidden_field", "B.f, but the unchanged hidden_field.User.get()I would miss it"},
        {"hidden_default", "hidden_default.B inherits beside hidden_default.I.f()I"},
        {"unread", "T.BEFORE, which no method reads"},
        {"read_by_unused", "their initialisers might never run"},
        {"removed_field", "T.log, which new objects would lack after a revert"},
        {"removed_annotated", "T.debug()V, which is found by reflection"},
        {"private_super", "T.<init>()V, which a subclass cannot reach"},
        {"annotation_default", "changes the annotations of annotation_default.A.open()Z"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_has(build_case(3, cases[i][0]), cases[i][1]);
}

TEST(a_new_java_class_cannot_join_a_sealed_type) {
    shell(0, "echo 'sealed interface S { record A() implements S {} record B() implements S {} "
             "static S make() { return new B(); } }' >new.java && "
             "sed 's/record B() implements S {}//; s/new B/new A/' new.java >old.java && "
             "for v in old new; do javac -J-XX:TieredStopAtLevel=1 -d $v $v.java && "
             "zip -qj $v.jar $v/*; done");
    assert_has(shell(3, "hotpatch-build --target old.jar --new new.jar -o fix.hp"),
               "adds S$B to the sealed type S");
}

TEST(added_java_members_act_as_they_do_in_their_own_class) {
    static const char *const cases[][2] = {
        {"null_receiver", "none true"}, {"static_call", "initialised"},
        {"private_constructor", "2 9"}, {"static_lambdas", "newadded"},
        {"own_lookup", "own_lookup.T"}, {"context_loader", "shop"}};
    victim host = start_host();
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *name = cases[i][0];
        build_case(0, name);
        tell(&host, "deploy shop %s-old.jar", name);
        ck_assert_str_eq(probe_case(&host, "shop", name), "old");
        ctl(0, "apply", &host, "%s.hp", name);
        ck_assert_str_eq(probe_case(&host, "shop", name), cases[i][1]);
        ctl(0, "revert", &host, "--all-patches");
        ck_assert_str_eq(probe_case(&host, "shop", name), "old");
    }
    finish_java(&host);
}

TEST(a_failed_initialiser_of_an_added_java_field_is_reported) {
    victim host = start_host();
    assert_has(build_case(0, "failing"), "wait for their first use");
    ctl(0, "apply", &host, "failing.hp");
    tell(&host, "deploy later failing-old.jar");
    assert_has(probe_case(&host, "later", "failing"), "ExceptionInInitializerError");
    assert_has(ctl(6, "verify", &host, " "), "its initialiser has failed");
    ctl(0, "revert", &host, "failing");
    ck_assert_str_eq(probe_case(&host, "later", "failing"), "old");
    assert_has(ctl(3, "apply", &host, "failing.hp"), "what they did stays");
    finish_java(&host);
}

TEST(a_java_method_may_be_named_as_in_source_or_in_a_stack_trace) {
    static const char *const cases[][2] = {
        {"f(final int n)", "A list"},
        {"f(List<String> a, Map.Entry<String, int[]> b, String... c)", "int A"},
        {"f(List<String>, Map.Entry<String,int[]>, String c[])", "int A"},
        {"probe(T.java:12)", "A"}};
    victim host = start_host();
    tell(&host, "deploy app %s/tests/java/cases/signatures-old.jar", build_directory);
    ck_assert_str_eq(probe_case(&host, "app", "signatures"), "int list");
    for (size_t i = 0; i < COUNT(cases); i++) {
        ctl(0, "set", &host, "'java:signatures.T.%s' 'return \"\\u0041\"'", cases[i][0]);
        ck_assert_str_eq(probe_case(&host, "app", "signatures"), cases[i][1]);
        ctl(0, "revert", &host, "--all-patches");
    }
    finish_java(&host);
}
