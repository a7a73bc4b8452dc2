/* What hotpatch and its agent in a JVM say to each other. An agent stays loaded for good, so later
 * releases must go on speaking every version of this. Agents of two versions may share a JVM. */
#pragma once

#include <stdint.h>

#define HP_AGENT_VERSION 2U
#define HP_AGENT_MAGIC UINT64_C(0x21746e6567617068)
#define HP_AGENT_MAX_PAYLOAD (256U << 20)
/* What loading the agent returns while the JVM is still starting. */
#define HP_AGENT_TOO_EARLY 7001

/* Lies in the agent's data. hotpatch finds it by scanning for the magic and the address. */
typedef struct {
    uint64_t magic;
    uint64_t address; /* of this struct */
    uint64_t version;
    uint64_t ledger, ledger_size; /* the applied patches */
    char path[64];                /* the name under which the agent was loaded */
} hp_agent_state;

/* The requests; "->" introduces the reply. `subject` and `other` are mostly handles of classes,
 * which count from 1 and last for one connection. */
typedef enum {
    /* -> the signatures of all loaded classes, each ended by a zero. `subject` is the last one's
     * handle, and the others count up to it. */
    HP_AGENT_CLASSES = 1,
    /* Version 1 only. An index among the patched classes -> its handle (0 if it is unloaded), in
     * `other` whether its code is still as committed, and its name. An index past the last fails.
     */
    HP_AGENT_HELD,
    /* -> a description of its loader, and in `other` that loader's identity hash */
    HP_AGENT_LOADER,
    /* A class name -> its handle. The subject's loader resolves it, or without a subject the
     * system's. If `other` is set, the class is initialised. */
    HP_AGENT_LOAD,
    /* -> its class file, as it would be without this agent */
    HP_AGENT_BYTES,
    /* -> in `other`, whether a `subject` is an `other` */
    HP_AGENT_ASSIGNABLE,
    /* Whether code in `subject` can use `other`, or a member of it. The payload holds a
     * MethodHandles.Lookup method's name, the member's name, and a method descriptor. */
    HP_AGENT_LINK,
    /* Version 1 only. Prepares one class for the commit. The payload holds its name, its original
     * class file of `other` bytes, and its new class file, which is empty to restore the original.
     * Without a subject, the commit only drops the agent's entry for that name. */
    HP_AGENT_STAGE,
    /* As HP_AGENT_COMMIT, but the JVM only checks the classes. -> the copies that would change */
    HP_AGENT_REHEARSE,
    /* Takes the payload as the ledger, and redefines at once all classes that are not as it says.
     * Obstructed copies are tried again for the patch whose serial is `other`. -> in `other`,
     * whether other threads have been loading classes. Version 1 redefines the staged classes. */
    HP_AGENT_COMMIT,
    /* -> the copies of all classes that the ledger names, and in `other` the JVM's release */
    HP_AGENT_COPIES,
    /* A class name -> its class file, as the subject's or the system's loader has it on disk */
    HP_AGENT_FILE,
    /* A class file -> its handle. It is defined in the subject's loader, unless it is already. */
    HP_AGENT_DEFINE,
    /* Has the JVM verify the subject, and -> in `other` whether it is initialised */
    HP_AGENT_VERIFY,
} hp_agent_request;

/* A reply's code is 0, or that of a failure, whose text is then the payload. */
enum {
    HP_AGENT_THROWN = 0x10000 /* a Java exception; other codes are jvmtiError values */
};

typedef struct {
    uint32_t code;
    uint32_t subject, other;
    uint32_t size; /* of the payload that follows */
} hp_agent_message;

/* One patch and one loader's copy of a class. Three texts follow, each ended by a zero: the class's
 * name, its loader's description, and the methods that were changed or else the reason. */
typedef struct {
    uint32_t serial; /* the patch's */
    uint32_t state;  /* an hp_copy_state */
    uint32_t handle; /* only in a rehearsal */
} hp_agent_copy;
