/* A JVM's classes, as its agent shows them during one command. */
#pragma once

#include "java/connection.h"
#include "java/ledger.h"

typedef struct {
    const char *name;
    uint32_t handle; /* 0 if it was changed, and has since been unloaded */
    bool is_held;    /* the agent holds a replacement for it */
    bool is_intact;  /* no other agent has redefined it since */
    bool has_base;
    hp_class base; /* as it is without any patch */
} hp_java_class;

typedef struct {
    const char *signature;
    uint32_t handle;
} hp_loaded_class;

typedef struct {
    hp_arena *arena;
    hp_program *program;
    const hotpatch_options *options;
    hp_attach_mode attach_mode;
    hp_vm vm;
    hp_agent *agent;
    hp_ledger ledger;
    HP_VECTOR(hp_loaded_class) loaded;  /* sorted */
    HP_VECTOR(hp_java_class *) classes; /* those that are patched, or about to be */
} hp_jvm;

/* Reads the ledger, if there is one, without disturbing the process. */
hp_error *hp_jvm_open(hp_program *program, const hotpatch_options *options, hp_jvm *jvm);
/* Loads the agent if need be, and fetches the lists of classes. */
hp_error *hp_jvm_connect(hp_jvm *jvm);

/* NULL unless the class is patched, or hp_jvm_class has returned it. */
hp_java_class *hp_jvm_known_class(const hp_jvm *jvm, const char *name);
/* How many class loaders have defined a class of this name. */
size_t hp_jvm_count_copies(const hp_jvm *jvm, const char *name);
/* The one class of this name. If none is loaded, the loader of a known class, or else the system's,
 * is asked for it. */
hp_error *hp_jvm_class(hp_jvm *jvm, const char *name, hp_java_class **class);

typedef enum {
    HP_JAVA_LOAD,
    HP_JAVA_INITIALISE, /* its static initialiser runs too */
} hp_java_resolution;

/* Finds a class through the loader of the class `from`, or through the system's if that is 0. */
hp_error *hp_jvm_resolve(hp_jvm *jvm, uint32_t from, const char *name, hp_java_resolution how,
                         uint32_t *handle);
/* Fetches `class->base`, once. */
hp_error *hp_jvm_read_base(hp_jvm *jvm, hp_java_class *class);
/* Fails unless code in the class `from` may use this member of `owner` in this way. */
hp_error *hp_jvm_link(hp_jvm *jvm, uint32_t from, uint32_t owner, const hp_java_member *member,
                      hp_java_use use);
/* Turns a failure to find a class into a message that lists loaded classes of that simple name. */
hp_error *hp_jvm_no_such_class(const hp_jvm *jvm, const char *name, hp_error *cause);

typedef enum {
    HP_WITHOUT_REDIRECTS,
    HP_WITH_REDIRECTS,
} hp_java_composition;

/* The class under the wanted patches: its newest recompiled version, and then their redirects. */
hp_error *hp_jvm_compose(hp_jvm *jvm, hp_java_class *class, hp_java_composition what,
                         hp_class *result);

/* Checks a new redirect, and fills in its descriptors and its kind of call. */
hp_error *hp_check_redirect(hp_jvm *jvm, hp_java_edit *edit);
/* Refuses redirects whose calls would come back to where they began. */
hp_error *hp_check_cycles(hp_jvm *jvm, const hp_java_patch *patch);
/* Refuses a recompiled class that the JVM would reject, or that could not link. */
hp_error *hp_check_replacement(hp_jvm *jvm, const hp_java_edit *edit);
