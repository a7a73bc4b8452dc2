/* Reading class files, and rewriting a method so that it forwards its calls. */
#pragma once

#include "base/buffer.h"
#include "java/names.h"

typedef struct {
    const uint8_t *bytes;
    size_t size;
} hp_bytes;

enum {
    HP_JAVA_PRIVATE = 0x2,
    HP_JAVA_STATIC = 0x8,
    HP_JAVA_BRIDGE = 0x40,
    HP_JAVA_NATIVE = 0x100,
    HP_JAVA_INTERFACE = 0x200,
};

/* The bytecodes that use a member of a class. */
typedef enum {
    HP_JAVA_GET_STATIC = 178,
    HP_JAVA_PUT_STATIC,
    HP_JAVA_GET_FIELD,
    HP_JAVA_PUT_FIELD,
    HP_JAVA_INVOKE_VIRTUAL,
    HP_JAVA_INVOKE_SPECIAL,
    HP_JAVA_INVOKE_STATIC,
    HP_JAVA_INVOKE_INTERFACE,
} hp_java_use;

typedef struct {
    hp_java_member id;
    uint16_t flags;
    hp_range attribute; /* file offsets of its Code attribute; empty if it has none */
    hp_range code;      /* of the bytecodes in that */
    bool is_intrinsic;  /* the JIT compilers may substitute their own code */
} hp_class_member;

typedef HP_VECTOR(hp_class_member) hp_class_members;

typedef struct {
    hp_arena *arena;
    hp_bytes file;
    uint16_t version, flags;
    const char *name;
    hp_strings supertypes;            /* the superclass first */
    hp_class_members fields, methods; /* sorted */
    HP_VECTOR(uint32_t) pool;         /* each constant's offset in the file */
    const char **texts;               /* the UTF-8 constants by index, decoded on first use */
    size_t pool_end;
} hp_class;

bool hp_is_class_file(const void *bytes, size_t size);
hp_error *hp_class_read(hp_arena *arena, hp_bytes file, hp_class *class);
const hp_class_member *hp_class_find(const hp_class_members *members, const hp_java_member *id);
/* The field or method that a constant refers to. */
bool hp_class_reference(const hp_class *class, size_t index, hp_java_member *member);

/* The big-endian number at this offset of the file, or 0 beyond its end. */
uint32_t hp_class_number(const hp_class *class, uint64_t at, size_t size);

typedef struct {
    hp_java_member member;
    hp_java_use use;
    bool is_certain; /* no branch comes before it */
} hp_java_reference;

typedef HP_VECTOR(hp_java_reference) hp_java_references;

/* Adds the members that the method's code uses. */
hp_error *hp_class_references(const hp_class *class, const hp_class_member *method,
                              hp_java_references *references);

/* Adds the members that the class takes method handles of, as in Cart::total. */
hp_error *hp_class_method_handles(const hp_class *class, hp_java_references *references);

typedef struct {
    hp_java_member to;
    uint8_t use;         /* an hp_java_use */
    bool is_interface;   /* `to` belongs to an interface */
    bool drops_receiver; /* `this` is not passed on */
} hp_java_forwarding;

/* Writes a copy of the class in which the method's body only calls `forwarding->to`. */
hp_error *hp_class_forward(const hp_class *class, const hp_class_member *method,
                           const hp_java_forwarding *forwarding, hp_bytes *file);
