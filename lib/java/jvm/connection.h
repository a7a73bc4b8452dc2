/* Loading the agent into a JVM, and talking to it. */
#pragma once

#include "java/agent/protocol.h"
#include "java/classfile/class_file.h"
#include "java/jvm/attach.h"

typedef struct {
    hp_attachment attachment;
    int attach_socket, socket;
} hp_agent;

/* Reads the state of the agent of this version from the JVM's memory. It is all zero if there is
 * none. */
hp_error *hp_agent_find(const hp_process *process, uint32_t version, hp_agent_state *state);

/* Loads the agent if need be; one of an earlier version must be there. A JVM that is still starting
 * gives EAGAIN. The connection lasts as long as the process's arena, or until it is closed. */
hp_error *hp_agent_connect(const hp_vm *vm, const hotpatch_options *options, hp_attach_mode mode,
                           uint32_t version, hp_agent **agent);
/* Lets the JVM's attach listener serve others again. NULL is fine. */
void hp_agent_close(hp_agent *agent);

/* Sends a request, and overwrites `message` with the reply, whose code is 0 on success. A zero byte
 * follows the bytes of `answer`. */
hp_error *hp_agent_try(hp_agent *agent, hp_agent_message *message, hp_bytes payload,
                       hp_bytes *answer);
/* The same, but a failed request is a refusal in the JVM's words. `answer` may be NULL. */
hp_error *hp_agent_ask(hp_agent *agent, hp_agent_message *message, hp_bytes payload,
                       hp_bytes *answer);
