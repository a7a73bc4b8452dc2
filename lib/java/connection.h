/* Loading the agent into a JVM, and talking to it. */
#pragma once

#include "java/agent/protocol.h"
#include "java/attach.h"
#include "java/class_file.h"

typedef struct {
    hp_attachment attachment;
    int attach_socket, socket;
} hp_agent;

/* All zero if no agent is loaded. It does not disturb the JVM. */
hp_error *hp_agent_find(const hp_process *process, hp_agent_state *state);

/* The connection lasts as long as the process's arena, or until it is closed. */
hp_error *hp_agent_connect(const hp_vm *vm, const hotpatch_options *options, hp_attach_mode mode,
                           hp_agent **agent);
/* Frees the JVM's attach thread. */
void hp_agent_close(hp_agent *agent);

/* The message becomes the reply, whose code tells how the request went. A zero follows `answer`. */
hp_error *hp_agent_try(hp_agent *agent, hp_agent_message *message, hp_bytes payload,
                       hp_bytes *answer);
/* The same, but a failed request is a refusal in the JVM's words. `answer` may be NULL. */
hp_error *hp_agent_ask(hp_agent *agent, hp_agent_message *message, hp_bytes payload,
                       hp_bytes *answer);
