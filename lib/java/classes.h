/* A JVM's classes, as its agent shows them during one command. */
#pragma once

#include "java/connection.h"
#include "java/ledger.h"

typedef struct {
    const char *name;
    uint32_t handle; /* 0 if it was changed, and has since been unloaded */
    bool is_held;    /* the agent has changed it */
    bool is_intact;  /* and nothing else has since */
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
    HP_VECTOR(hp_java_class *) classes; /* those that are held, or about to be */
} hp_jvm;

/* Reads the ledger, if there is one, without disturbing the process. */
hp_error *hp_jvm_open(hp_program *program, const hotpatch_options *options, hp_jvm *jvm);
hp_error *hp_jvm_connect(hp_jvm *jvm);

/* NULL unless it is held, or was asked for by hp_jvm_class. */
hp_java_class *hp_jvm_known_class(const hp_jvm *jvm, const char *name);
size_t hp_jvm_count_copies(const hp_jvm *jvm, const char *name);
/* The one class of this name. If none is loaded, the loader of a known class, or else the system's,
 * is asked for it. */
hp_error *hp_jvm_class(hp_jvm *jvm, const char *name, hp_java_class **class);
/* What the name means to the code of `from`, a handle. */
hp_error *hp_jvm_resolve(hp_jvm *jvm, uint32_t from, const char *name, bool initialise,
                         uint32_t *handle);
hp_error *hp_jvm_read_base(hp_jvm *jvm, hp_java_class *class);
/* Whether the code of `from` can use the member in this way. */
hp_error *hp_jvm_link(hp_jvm *jvm, uint32_t from, uint32_t owner, const hp_java_member *member,
                      hp_java_use use);
/* Adds to a failure to find a class what is loaded under a similar name. */
hp_error *hp_jvm_no_such_class(const hp_jvm *jvm, const char *name, hp_error *cause);

/* The class as the wanted patches leave it; without `forwarding`, before their redirects. */
hp_error *hp_jvm_compose(hp_jvm *jvm, hp_java_class *class, bool forwarding, hp_class *result);

/* Each checks an edit that is new, and the first completes it. */
hp_error *hp_check_redirect(hp_jvm *jvm, hp_java_edit *edit);
hp_error *hp_check_circles(hp_jvm *jvm, const hp_java_patch *patch);
hp_error *hp_check_replacement(hp_jvm *jvm, const hp_java_edit *edit);
