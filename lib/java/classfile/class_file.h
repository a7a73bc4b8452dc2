/* Reading class files. No function here reads outside the file, whatever it holds. */
#pragma once

#include "base/buffer.h"
#include "java/classfile/constants.h"
#include "java/classfile/names.h"

typedef struct {
    const uint8_t *bytes;
    size_t size;
} hp_bytes;

static inline hp_bytes hp_bytes_of(const hp_buffer *buffer) {
    return (hp_bytes){buffer->bytes, buffer->size};
}

bool hp_bytes_equal(hp_bytes one, hp_bytes other);
/* The big-endian number of up to 4 bytes at this offset, or 0 beyond the end. */
uint32_t hp_java_number(hp_bytes bytes, uint64_t at, size_t size);
void hp_java_put(hp_buffer *out, uint64_t value, size_t size);

/* Past the end a reader gives zeros and turns invalid, so that callers check only once. */
typedef struct {
    hp_bytes rest;
    bool is_valid;
} hp_java_reader;

hp_bytes hp_java_take_bytes(hp_java_reader *from, uint64_t size);
uint32_t hp_java_take(hp_java_reader *from, size_t size);

typedef struct {
    const char *name;
    hp_bytes contents;
} hp_attribute;

typedef HP_VECTOR(hp_attribute) hp_attributes;

typedef struct {
    hp_java_member id;
    uint16_t flags;
    size_t position; /* among its kind, in the file */
    hp_attributes attributes;
} hp_class_member;

typedef HP_VECTOR(hp_class_member) hp_class_members;

typedef struct {
    hp_arena *arena;
    hp_bytes file;
    uint16_t minor_version, version, flags;
    const char *name;
    hp_strings supertypes;            /* the superclass first; Object's is "" */
    hp_class_members fields, methods; /* sorted */
    hp_attributes attributes;
    HP_VECTOR(hp_bytes) pool;       /* each constant with its tag; unused indexes are empty */
    HP_VECTOR(hp_bytes) bootstraps; /* the entries of BootstrapMethods */
    const char **texts;             /* the UTF-8 constants by index, decoded on first use */
} hp_class;

bool hp_is_class_file(const void *bytes, size_t size);
hp_error *hp_class_read(hp_arena *arena, hp_bytes file, hp_class *class);
hp_error *hp_class_read_attributes(const hp_class *class, hp_java_reader *from,
                                   hp_attributes *attributes);

/* Goes by the name and the descriptor. */
const hp_class_member *hp_class_find(const hp_class_members *members, const hp_java_member *id);
/* The same, among the fields or the methods as the descriptor says. */
const hp_class_member *hp_class_declared(const hp_class *class, const hp_java_member *id);
/* Its contents, with NULL bytes if there is no such attribute. */
hp_bytes hp_attribute_named(const hp_attributes *attributes, const char *name);
bool hp_has_code(const hp_class_member *method);
/* Whether the JIT compilers may substitute their own code for the method. */
bool hp_is_intrinsic(const hp_class *class, const hp_class_member *method);

/* Empty if there is no constant at this index. */
hp_bytes hp_constant(const hp_class *class, size_t index);
/* These give NULL unless the constant is of that kind. */
const char *hp_constant_text(const hp_class *class, size_t index);
const char *hp_constant_class(const hp_class *class, size_t index);

/* One use of a member by code. A use of a class alone has "" as its name and descriptor. */
typedef struct {
    hp_java_member member;
    uint8_t use;       /* the bytecode; for a method handle, the one that it stands for */
    bool is_interface; /* the member's class is one */
    bool is_handle;
} hp_java_reference;

/* Reads the member of a field, method or method handle constant, or the name and descriptor of a
 * dynamic one. Only a method handle sets `use`. */
bool hp_constant_reference(const hp_class *class, size_t index, hp_java_reference *reference);
/* The bootstrap method of a dynamic constant and its arguments, as indexes of constants. The
 * result is 0 past the last. */
size_t hp_bootstrap_constant(const hp_class *class, size_t index, size_t position);
