/* HotSpot's attach mechanism, or as much of it as loading an agent needs. */
#pragma once

#include "process/credentials.h"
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
    hp_credentials credentials;
    int tmp_directory; /* the JVM's /tmp, where its attach socket is */
    uint64_t deadline;
} hp_attachment;

/* Refuses a JVM whose flags forbid agents. It only reads the JVM's memory. */
hp_error *hp_attachment_open(const hp_vm *vm, const hotpatch_options *options,
                             hp_attachment *attachment);
/* Connects to the JVM's attach listener, a thread that serves one request at a time. */
hp_error *hp_attach(hp_attachment *attachment, hp_attach_mode mode, int *socket);
/* Sets `found` if a thread has this name, as the kernel shortens it. */
hp_error *hp_jvm_has_thread(const hp_process *process, const char *name, bool *found);
/* Fails unless the socket's other end is the JVM itself. */
hp_error *hp_check_peer(const hp_attachment *attachment, int socket);
