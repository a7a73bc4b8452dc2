/* The JVMTI agent. It runs on the JVM's attach thread for the length of one command, and decides
 * nothing: hotpatch parses, checks and rewrites the classes. */
#pragma once

#include "java/agent/protocol.h"

#include <jvmti.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    unsigned char *bytes;
    size_t size;
} agent_bytes;

typedef struct {
    JNIEnv *jni;
    jclass *classes; /* handle N is at index N - 1 */
    size_t class_count;
    hp_agent_message request, reply;
    const char *payload; /* followed by zeros, so its strings always end */
    jclass subject, other;
    agent_bytes answer;
} agent_call;

extern jvmtiEnv *agent_jvmti;
extern hp_agent_state agent_state;

jvmtiError agent_append(agent_bytes *to, const void *bytes, size_t size);
/* Gives the class a handle, as the reply's subject. */
jvmtiError agent_reply_with(agent_call *call, jclass class);

/* One for each request. Each returns the reply's code. */
uint32_t agent_classes(agent_call *call);
uint32_t agent_loader(agent_call *call);
uint32_t agent_load(agent_call *call);
uint32_t agent_assignable(agent_call *call);
uint32_t agent_link(agent_call *call);
uint32_t agent_held(agent_call *call);
uint32_t agent_class_bytes(agent_call *call);
uint32_t agent_stage(agent_call *call);
uint32_t agent_rehearse(agent_call *call);
uint32_t agent_commit(agent_call *call);

jvmtiError agent_prepare_redefinition(void);
void agent_begin_redefinitions(JNIEnv *jni);
void agent_end_redefinitions(JNIEnv *jni);
