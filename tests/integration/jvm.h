/* What the tests of Java share. JAVA_HOME chooses the JVM. */
#pragma once

#include "tests/support/product.h"

/* Flags that make a JVM start sooner. */
#define LIGHT "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Xshare:auto"

#define assert_says(target, command, expected) ck_assert_str_eq(tell(target, command), expected)

/* A JVM must answer within a command's timeout, which CK_TIMEOUT_MULTIPLIER stretches here. */
const char *stretched_timeout(void);
#undef ctl
#define ctl(code, verb, target, ...)                                                               \
    shell(code, "hotpatchctl %s%s %d %s", verb, stretched_timeout(), (target)->pid,                \
          format(__VA_ARGS__))

const char *java(void);
/* Copies the compiled victims and the library's jars here, and starts a daemon, unless one runs. */
void prepare_java(void);
/* Runs tests/victims/Host.java, with assertions on. */
victim start_host(void);
/* What a static method of the package acme says in this application. */
#define call_in(host, app, method) tell(host, "call %s acme.%s", app, method)
void finish_java(victim *target);
