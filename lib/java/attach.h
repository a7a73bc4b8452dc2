/* HotSpot's attach mechanism, as far as it takes to load an agent. */
#pragma once

#include "process/identity.h"
#include "runtime/hotspot.h"

typedef struct {
    const hp_vm *vm;
    hp_process *process;
    hp_arena *arena;
    const hotpatch_options *options;
    hp_identity identity;
    int temporary; /* its /tmp */
    uint64_t deadline;
    bool only_looks; /* it is not to be stopped or signalled */
} hp_attachment;

/* Refuses a JVM that wants no agents. It has not been disturbed yet. */
hp_error *hp_attachment_open(const hp_vm *vm, const hotpatch_options *options,
                             hp_attachment *attachment);
/* A connection to the JVM's attach thread, which is started if need be. */
hp_error *hp_attach(hp_attachment *attachment, int *socket);
/* Fails unless the socket's other end is the JVM itself. */
hp_error *hp_check_peer(const hp_attachment *attachment, int socket);
