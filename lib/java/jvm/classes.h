/* A JVM's classes and patches, as its agent shows them during one command. */
#pragma once

#include "java/jvm/connection.h"
#include "java/patch/patch.h"

typedef struct {
    const char *name; /* as in a class file */
    uint32_t handle;
} hp_loaded_class;

typedef struct {
    hp_arena *arena;
    hp_program *program;
    const hotpatch_options *options;
    hp_attach_mode attach_mode;
    uint32_t agent_version;
    hp_vm vm;
    hp_agent *agent;
    hp_ledger ledger;
    HP_VECTOR(hp_loaded_class) loaded; /* sorted; empty until hp_jvm_list_classes */
} hp_jvm;

/* Reads the ledger of the agent of this version, if there is one, without disturbing the process.
 */
hp_error *hp_jvm_open(hp_program *program, const hotpatch_options *options, uint32_t agent_version,
                      hp_jvm *jvm);
/* Loads the agent if need be. A JVM serves one connection at a time. */
hp_error *hp_jvm_connect(hp_jvm *jvm);
void hp_jvm_disconnect(hp_jvm *jvm);
hp_error *hp_jvm_list_classes(hp_jvm *jvm);

/* These look only at the process's mappings and threads. */
bool hp_maps_jvm(const hp_process *process);
bool hp_jvm_is_starting(const hp_process *process);
/* Whether a -javaagent, or one that was attached, may be instrumenting classes. */
bool hp_jvm_has_other_agents(const hp_jvm *jvm);

/* One loader's copy of a class. */
typedef struct {
    uint32_t handle;
    const char *name;
    const char *loader; /* its description */
    /* These come from the agent's record of a patch. */
    uint32_t serial;
    hp_copy_state state;
    const char *detail;
} hp_java_copy;

typedef HP_VECTOR(hp_java_copy) hp_java_copies;

bool hp_same_loader(const hp_java_copy *one, const hp_java_copy *other);
/* Adds the loaded copies of a class, in the loaders whose description holds the text. */
hp_error *hp_jvm_loaded_copies(hp_jvm *jvm, const char *name, const char *loader,
                               hp_java_copies *copies);
/* Has the loader of the class `from` load a class, and adds that copy if it can. */
hp_error *hp_jvm_load_copy(hp_jvm *jvm, uint32_t from, const char *name, const char *loader,
                           hp_java_copies *copies);
/* The loaded copies, or if there is none, the one that the system's loader can load. */
hp_error *hp_jvm_find_copies(hp_jvm *jvm, const char *name, const char *loader,
                             hp_java_copies *copies);
/* Sends a request whose answer is a list of copies. */
hp_error *hp_jvm_ask_for_copies(hp_jvm *jvm, hp_agent_message *message, hp_bytes payload,
                                hp_java_copies *copies);

typedef enum {
    HP_JAVA_LOAD,
    HP_JAVA_INITIALISE, /* its static initialiser runs too */
} hp_java_resolution;

/* Finds a class through the loader of the class `from`, or through the system's if that is 0. */
hp_error *hp_jvm_resolve(hp_jvm *jvm, uint32_t from, const char *name, hp_java_resolution how,
                         uint32_t *handle);
/* The class as it is without this agent's patches. */
hp_error *hp_jvm_read_class(hp_jvm *jvm, uint32_t handle, hp_class *class);
/* The file that the loader of `from` has on disk. It is empty if there is none. */
hp_error *hp_jvm_read_file(hp_jvm *jvm, uint32_t from, const char *name, hp_bytes *file);
hp_error *hp_jvm_define(hp_jvm *jvm, uint32_t beside, hp_bytes file);
/* Fails unless code in the class `from` may use `owner`, or that member of it, in this way. */
hp_error *hp_jvm_link(hp_jvm *jvm, uint32_t from, uint32_t owner, const hp_java_reference *use);

/* The loaded classes that have the same simple name, each on a new line. It is "" if there is none.
 */
const char *hp_jvm_namesakes(const hp_jvm *jvm, const char *name);
/* Turns a failure to find a class into a message that lists its namesakes. */
hp_error *hp_jvm_no_such_class(const hp_jvm *jvm, const char *name, hp_error *cause);
