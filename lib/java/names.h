/* Java's names as people type them, and as class files hold them. */
#pragma once

#include "base/arena.h"

#define HP_JAVA_PREFIX "java:"

/* As in a class file: com/acme/Cart, total, (I)I. */
typedef struct {
    const char *class_name, *name, *descriptor;
} hp_java_member;

/* False for java:main, which is a function of the native launcher, a module called java. */
bool hp_is_java_place(const char *text);
/* The descriptor is "" if it was left out. One that is written as in source, (int, String), is
 * returned unchanged. */
hp_error *hp_parse_java_place(hp_arena *arena, const char *text, hp_java_member *method);
/* Whether a descriptor as the user typed it, perhaps empty or as in source, matches a real one. */
bool hp_java_descriptor_matches(const char *typed, const char *descriptor);

/* java:com.acme.Cart.total(I)I, or java:com.acme.Cart without a name. */
const char *hp_java_place(hp_arena *arena, const hp_java_member *member);
/* com.acme.Cart */
const char *hp_java_dotted(hp_arena *arena, const char *class_name);
/* int, or java.lang.String[] */
const char *hp_java_type_name(hp_arena *arena, const char *type);

/* Splits a method descriptor; the last type is the result's. False if it is malformed. */
bool hp_java_types(hp_arena *arena, const char *descriptor, hp_strings *types);
