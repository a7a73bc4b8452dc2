/* The JVMTI agent. It holds the ledger, and rewrites each class that a patch names whenever the JVM
 * loads or redefines it. It has no thread: requests run on the JVM's attach thread.
 *
 *     serve.c       the entry point and the request loop
 *     questions.c   requests that ask about classes
 *     commit.c      requests that redefine classes
 *     hook.c        what happens when the JVM reads a class file
 *     state.c       the ledger, and what its patches have made of each copy of a class
 *     loaders.c     calls into Java: a loader's name and files, and defining classes in it
 *     versions.c    keeps what others have redefined a class with
 *     parameters.c  keeps the names of parameters */
#pragma once

#include "java/agent/protocol.h"
#include "java/patch/compose.h"

#include <jvmti.h>

#define JVMTI(function, ...) (*agent_jvmti)->function(agent_jvmti, __VA_ARGS__)

extern jvmtiEnv *agent_jvmti;
extern hp_agent_state agent_state;

typedef struct {
    JNIEnv *jni;
    hp_arena *connection;
    HP_VECTOR(jclass) classes; /* handle N is at index N - 1 */
    /* These last for one request. */
    hp_arena *arena;
    hp_agent_message request, reply;
    const char *payload; /* followed by zeros, so its strings always end */
    jclass subject, other;
    hp_buffer answer;
} agent_call;

/* 0 if there is no memory. */
uint32_t agent_handle(agent_call *call, jclass class);

/* One for each request. Each returns the reply's code. */
uint32_t agent_classes(agent_call *call);
uint32_t agent_loader(agent_call *call);
uint32_t agent_load(agent_call *call);
uint32_t agent_assignable(agent_call *call);
uint32_t agent_link(agent_call *call);
uint32_t agent_file(agent_call *call);
uint32_t agent_define(agent_call *call);
uint32_t agent_verify(agent_call *call);
uint32_t agent_class_bytes(agent_call *call);
uint32_t agent_rehearse(agent_call *call);
uint32_t agent_commit(agent_call *call);
uint32_t agent_copies(agent_call *call);

/* loaders.c. A NULL loader is the boot loader. */

/* Calls a method of the object, or with no object a static method or a constructor. It does nothing
 * while an exception is pending, so that calls can be chained. */
jobject agent_invoke(JNIEnv *jni, jobject object, const char *class_name, const char *name,
                     const char *descriptor, ...);
jstring agent_string(JNIEnv *jni, const char *text);
/* Clears the pending exception, and returns its text. NULL if there is none. */
const char *agent_caught(JNIEnv *jni, hp_arena *arena);
jobject agent_loader_of(jclass class);
/* As in a class file. It is "" for an array. */
const char *agent_name_of(hp_arena *arena, jclass class);
/* Its class and identity, its name, and where the protection domain's code comes from. */
const char *agent_describe_loader(JNIEnv *jni, hp_arena *arena, jobject loader, jobject domain);
const char *agent_describe_loader_of(JNIEnv *jni, hp_arena *arena, jclass class);
/* Empty if the loader gives out no file of that class. */
hp_bytes agent_read_class_file(JNIEnv *jni, hp_arena *arena, jobject loader, const char *name);
/* NULL with an exception pending if it fails. */
jclass agent_define_class(JNIEnv *jni, hp_arena *arena, jobject loader, const char *name,
                          hp_bytes file);

/* parameters.c */
hp_error *agent_keep_parameter_names(JNIEnv *jni, hp_arena *arena, jclass class, hp_bytes *file);

/* state.c. No lock is held while Java code runs. */

typedef struct {
    hp_arena arena;
    uint8_t *bytes;
    size_t size, users;
    hp_ledger contents;
} agent_ledger;

/* What the patches have made of one class. */
typedef struct {
    jobject loader;
    const char *name, *description;
    hp_copy_outcomes outcomes;
} agent_result;

jvmtiError agent_prepare_state(void);
void agent_lock(void);
void agent_unlock(void);
/* NULL if the bytes are no ledger. The caller releases it. */
agent_ledger *agent_ledger_new(hp_bytes bytes);
/* The ledger that classes are loaded under, or NULL. The caller releases it. */
agent_ledger *agent_ledger_in_force(void);
void agent_ledger_release(agent_ledger *ledger);
void agent_ledger_enforce(agent_ledger *ledger);
/* Shows the ledger in force to those who read the JVM's memory. */
void agent_ledger_publish(JNIEnv *jni);
/* False for nearly every class that no patch concerns. It takes no lock. */
bool agent_may_concern(const char *name, size_t length);
bool agent_is_idle(void);

/* Takes the place of all that was known of this copy. */
void agent_record(JNIEnv *jni, const agent_result *result);
/* Notes the patches that cover the class and have not seen it. */
void agent_note_missed(JNIEnv *jni, jclass class, const char *name);
/* Whether the patch has changed some class of this loader. */
bool agent_is_admitted(JNIEnv *jni, jobject loader, uint32_t serial);
/* Whether the copy has to be redefined to be as the ledger says. */
bool agent_is_stale(JNIEnv *jni, const agent_ledger *ledger, jobject loader, const char *name,
                    uint32_t retried_serial);
void agent_put_copy(hp_buffer *out, const agent_result *result, const hp_copy_outcome *outcome,
                    uint32_t handle);
void agent_put_copies(JNIEnv *jni, hp_buffer *out);

/* versions.c. Of `copy` they read only the loader and the name. */

/* Another agent is redefining or retransforming the class with this file. */
void agent_note_foreign_file(JNIEnv *jni, const agent_result *copy, jclass class, hp_bytes file);
/* The file that a change must start from. `class` is NULL while it is being loaded. */
hp_bytes agent_latest_file(JNIEnv *jni, hp_arena *arena, const agent_result *copy, jclass class,
                           hp_bytes given);

/* hook.c */

typedef struct {
    jclass class;
    agent_result result;
} agent_redefined;

/* A redefinition that the agent itself has asked for. */
typedef struct {
    hp_arena *arena;
    const agent_ledger *ledger;
    jclass spoiled; /* the hook copies this class's file to `seen`, and makes the JVM reject it */
    hp_buffer seen;
    HP_VECTOR(agent_redefined) classes; /* the loaders are global references */
} agent_redefinition;

jvmtiError agent_prepare_hook(void);
void agent_begin_connection(JNIEnv *jni);
void agent_end_connection(void);
/* Whether other threads have loaded classes since the connection began. */
bool agent_others_have_loaded(void);
jvmtiError agent_retransform(agent_redefinition *job, const jclass *classes, size_t count);
