/* Java's names as people type them, and as class files hold them. */
#pragma once

#include "base/arena.h"

#define HP_JAVA_PREFIX "java:"

/* As in a class file: com/acme/Cart, total, (I)I. */
typedef struct {
    const char *class_name, *name, *descriptor;
} hp_java_member;

int hp_compare_members(const hp_java_member *one, const hp_java_member *other);

/* False for java:main, which is a function of the native launcher, a module called java. */
bool hp_is_java_place(const char *text);
/* The descriptor is "" if it was left out. One that is written as in source, (int, String), keeps
 * only its types. */
hp_error *hp_parse_java_place(hp_arena *arena, const char *text, hp_java_member *method);
/* Whether a descriptor as the user typed it, perhaps empty or as in source, matches a real one. */
bool hp_java_descriptor_matches(const char *typed, const char *descriptor);

/* java:com.acme.Cart.total(I)I, or java:com.acme.Cart without a name. */
const char *hp_java_place(hp_arena *arena, const hp_java_member *member);
/* com.acme.Cart */
const char *hp_java_dotted(hp_arena *arena, const char *class_name);
/* com/acme/Cart */
const char *hp_java_slashed(hp_arena *arena, const char *class_name);
/* int, or java.lang.String[] */
const char *hp_java_type_name(hp_arena *arena, const char *type);

/* Splits a method descriptor; the last type is the result's. False if it is malformed. */
bool hp_java_types(hp_arena *arena, const char *descriptor, hp_strings *types);
/* How many variables or places on the stack a value of this type takes. */
int hp_java_slots(const char *type);
int hp_java_argument_slots(const char *descriptor);
/* The class of a type, or of an array's elements. NULL for a primitive. */
const char *hp_java_class_of(hp_arena *arena, const char *type);
/* The descriptor with a first parameter of this class added. */
const char *hp_java_with_receiver(hp_arena *arena, const char *class_name, const char *descriptor);

/* The name without its package. */
const char *hp_java_simple_name(const char *class_name);
bool hp_java_same_package(const char *one, const char *other);
/* Whether a class's name matches one as it was typed, where a * in the package stands for any
 * packages, or for none. */
bool hp_java_class_matches(const char *typed, const char *class_name);
