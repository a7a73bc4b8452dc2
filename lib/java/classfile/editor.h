/* Writing class files. An editor starts from a class or from nothing. Constants keep their indexes,
 * so whatever it leaves alone stays valid. */
#pragma once

#include "java/classfile/code.h"

enum {
    HP_EDITOR_BUCKETS = 1024
};

typedef struct {
    hp_bytes bytes;
    uint32_t next; /* the previous constant in the same bucket */
} hp_pooled;

typedef struct {
    hp_arena *arena;
    uint16_t minor_version, version, flags;
    const char *name;
    hp_strings supertypes;
    hp_class_members fields, methods; /* in the file's order */
    hp_attributes attributes;
    HP_VECTOR(hp_pooled) pool;
    HP_VECTOR(hp_bytes) bootstraps;
    uint32_t buckets[HP_EDITOR_BUCKETS];
    bool overflows; /* a text is too long for a class file */
} hp_class_editor;

hp_error *hp_editor_open(const hp_class *class, hp_class_editor **editor);
/* An empty public class that extends Object. */
hp_error *hp_editor_new(hp_arena *arena, const char *name, uint16_t version,
                        hp_class_editor **editor);
hp_error *hp_editor_write(hp_class_editor *editor, hp_bytes *file);

/* Each returns the index of a constant, which it adds if need be. A failure shows when the class is
 * written. */
uint16_t hp_editor_constant(hp_class_editor *editor, hp_bytes constant);
uint16_t hp_editor_text(hp_class_editor *editor, const char *text);
/* A class, a string or a method type. */
uint16_t hp_editor_named(hp_class_editor *editor, uint8_t tag, const char *text);
uint16_t hp_editor_reference(hp_class_editor *editor, const hp_java_reference *reference);
/* Copies a constant of another class. */
hp_error *hp_editor_import(hp_class_editor *editor, const hp_class *from, size_t index,
                           const hp_relinker *relinker, uint16_t *imported);
/* Makes a constant a copy of another, which changes it wherever the class uses it. */
void hp_editor_overwrite(hp_class_editor *editor, size_t index, uint16_t other);

/* The field or method of this name and descriptor, which is added with `flags` if there is none.
 * The pointer lasts until the next is added. */
hp_error *hp_editor_member(hp_class_editor *editor, const hp_java_member *id, uint16_t flags,
                           hp_class_member **member);
/* Replaces or adds an attribute. Contents with NULL bytes remove it. */
hp_error *hp_editor_set(hp_class_editor *editor, hp_attributes *attributes, const char *name,
                        hp_bytes contents);
void hp_editor_put_attributes(hp_class_editor *editor, hp_buffer *out,
                              const hp_attributes *attributes);

/* The parts of a Code attribute. */
typedef struct {
    size_t max_stack, max_locals;
    hp_buffer code, handlers;
    hp_attributes attributes;
} hp_method_body;

hp_method_body hp_empty_body(const hp_class_editor *editor);
/* Appends the instruction that uses this member. */
void hp_put_use(hp_class_editor *editor, hp_buffer *code, const hp_java_reference *reference);
/* Gives the method this body. The method is added with `flags` if there is none. */
hp_error *hp_editor_set_body(hp_class_editor *editor, const hp_java_member *id, uint16_t flags,
                             const hp_method_body *body);
