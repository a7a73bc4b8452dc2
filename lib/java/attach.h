/* HotSpot's attach mechanism, as far as it takes to load an agent. */
#pragma once

#include "process/identity.h"
#include "runtime/hotspot.h"

/* A JVM starts its attach listener only when it gets SIGQUIT. */
typedef enum {
    HP_ATTACH_OR_SIGNAL,
    HP_ATTACH_IF_LISTENING, /* the JVM is neither stopped nor signalled */
} hp_attach_mode;

typedef struct {
    const hp_vm *vm;
    hp_process *process;
    hp_arena *arena;
    const hotpatch_options *options;
    hp_identity identity;
    int temporary; /* its /tmp */
    uint64_t deadline;
} hp_attachment;

/* Refuses a JVM that wants no agents. It has not been disturbed yet. */
hp_error *hp_attachment_open(const hp_vm *vm, const hotpatch_options *options,
                             hp_attachment *attachment);
/* A connection to the JVM's attach thread, which is started if need be. */
hp_error *hp_attach(hp_attachment *attachment, hp_attach_mode mode, int *socket);
/* Fails unless the socket's other end is the JVM itself. */
hp_error *hp_check_peer(const hp_attachment *attachment, int socket);
