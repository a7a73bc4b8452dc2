/* What hotpatch and its agent in a JVM say to each other. An agent stays loaded for good, so later
 * releases must go on speaking every version of this. */
#pragma once

#include <stdint.h>

#define HP_AGENT_VERSION 1U
#define HP_AGENT_MAGIC UINT64_C(0x21746e6567617068)
#define HP_AGENT_MAX_PAYLOAD (256U << 20)

/* Lies in the agent's data. hotpatch finds it by scanning for the magic and the address. */
typedef struct {
    uint64_t magic;
    uint64_t address; /* of this struct */
    uint64_t version;
    uint64_t ledger, ledger_size; /* the applied patches; opaque to the agent */
    char path[64];                /* the name under which the agent was loaded */
} hp_agent_state;

/* The requests; "->" introduces the reply. `subject` and `other` are mostly handles of classes,
 * which count from 1 and last for one connection. */
typedef enum {
    /* -> the signatures of all loaded classes, each ended by a zero, in the order of their handles
     */
    HP_AGENT_CLASSES = 1,
    /* An index among the patched classes -> its handle (0 if it is unloaded), in `other` whether
     * its code is still as committed, and its name. An index past the last fails. */
    HP_AGENT_HELD,
    /* -> the signature of its loader's class, and in `other` that loader's identity hash */
    HP_AGENT_LOADER,
    /* A class name -> its handle. The subject's loader resolves it, or without a subject the
     * system's. If `other` is set, the class is initialised. */
    HP_AGENT_LOAD,
    /* -> its class file, as it would be without this agent */
    HP_AGENT_BYTES,
    /* -> in `other`, whether a `subject` is an `other` */
    HP_AGENT_ASSIGNABLE,
    /* Whether code in `subject` can use a member of `other`. The payload holds a
     * MethodHandles.Lookup method's name, the member's name, and a method descriptor. */
    HP_AGENT_LINK,
    /* Prepares one class for the commit. The payload holds its name, its original class file of
     * `other` bytes, and its new class file, which is empty to restore the original. Without a
     * subject, the commit only drops the agent's entry for that name. */
    HP_AGENT_STAGE,
    /* Has the JVM check the staged classes, and changes nothing. */
    HP_AGENT_REHEARSE,
    /* Redefines all staged classes at once, and keeps the payload as the ledger. */
    HP_AGENT_COMMIT,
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
