/* The agent's entry point and its request loop, which ends when hotpatch disconnects or dies. */
#include "java/agent/agent.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    TIMEOUT_SECONDS = 60, /* we occupy the attach listener, which jcmd needs too */
    PAYLOAD_ZEROS = 4,
    LOCAL_REFERENCES = 64
};

jvmtiEnv *agent_jvmti;
hp_agent_state agent_state = {HP_AGENT_MAGIC, (uintptr_t)&agent_state, .version = HP_AGENT_VERSION};

static hp_error *keep(agent_call *call, jclass class) {
    HP_PUSH(call->connection, &call->classes, (*call->jni)->NewGlobalRef(call->jni, class));
    return NULL;
}

uint32_t agent_handle(agent_call *call, jclass class) {
    return hp_succeeded(keep(call, class)) ? (uint32_t)call->classes.count : 0;
}

typedef enum {
    RECEIVE,
    SEND
} direction;

static bool transfer(int fd, void *bytes, size_t size, direction way) {
    for (char *at = bytes; size;) {
        ssize_t count = way == SEND ? send(fd, at, size, MSG_NOSIGNAL) : recv(fd, at, size, 0);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return false;
        at += count;
        size -= (size_t)count;
    }
    return true;
}

static jclass class_of(const agent_call *call, uint32_t handle) {
    return handle && handle <= call->classes.count ? call->classes.items[handle - 1] : NULL;
}

static uint32_t explain_failure(agent_call *call, uint32_t code) {
    const char *thrown = agent_caught(call->jni, call->arena);
    char *name = NULL;
    if (!code && call->arena->exhausted)
        code = JVMTI_ERROR_OUT_OF_MEMORY;
    if (!thrown && (!code || JVMTI(GetErrorName, (jvmtiError)code, &name)))
        return code;
    const char *text = thrown ? thrown : name;
    call->answer.size = 0;
    hp_put(&call->answer, text, text ? strlen(text) : 0);
    JVMTI(Deallocate, (unsigned char *)name);
    return thrown ? HP_AGENT_THROWN : code;
}

static uint32_t answer(agent_call *call) {
    static uint32_t (*const requests[])(agent_call *) = {[HP_AGENT_CLASSES] = agent_classes,
                                                         [HP_AGENT_LOADER] = agent_loader,
                                                         [HP_AGENT_LOAD] = agent_load,
                                                         [HP_AGENT_BYTES] = agent_class_bytes,
                                                         [HP_AGENT_ASSIGNABLE] = agent_assignable,
                                                         [HP_AGENT_LINK] = agent_link,
                                                         [HP_AGENT_REHEARSE] = agent_rehearse,
                                                         [HP_AGENT_COMMIT] = agent_commit,
                                                         [HP_AGENT_COPIES] = agent_copies,
                                                         [HP_AGENT_FILE] = agent_file,
                                                         [HP_AGENT_DEFINE] = agent_define,
                                                         [HP_AGENT_VERIFY] = agent_verify};
    JNIEnv *jni = call->jni;
    uint32_t code = call->request.code;
    if (code >= HP_COUNT(requests) || !requests[code] ||
        (*jni)->PushLocalFrame(jni, LOCAL_REFERENCES) != 0) {
        (*jni)->ExceptionClear(jni);
        return JVMTI_ERROR_NOT_AVAILABLE;
    }
    call->subject = class_of(call, call->request.subject);
    call->other = class_of(call, call->request.other);
    code = explain_failure(call, requests[code](call));
    (*jni)->PopLocalFrame(jni, NULL);
    return code;
}

static bool serve_one(int fd, agent_call *call) {
    HP_SCRATCH(arena);
    if (!transfer(fd, &call->request, sizeof call->request, RECEIVE) ||
        call->request.size > HP_AGENT_MAX_PAYLOAD)
        return false;
    char *payload = hp_allocate(&arena, call->request.size + PAYLOAD_ZEROS, 1);
    if (!payload || !transfer(fd, payload, call->request.size, RECEIVE))
        return false;
    call->arena = &arena;
    call->payload = payload;
    call->reply = (hp_agent_message){0};
    call->answer = (hp_buffer){.arena = &arena};
    call->reply.code = answer(call);
    call->reply.size = (uint32_t)call->answer.size;
    call->arena = call->answer.arena = NULL;
    return transfer(fd, &call->reply, sizeof call->reply, SEND) &&
           transfer(fd, call->answer.bytes, call->answer.size, SEND);
}

static void serve(JNIEnv *jni, int fd) {
    const struct timeval timeout = {TIMEOUT_SECONDS, 0};
    HP_SCRATCH(connection);
    agent_call call = {jni, .connection = &connection};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    agent_begin_connection(jni);
    while (serve_one(fd, &call)) {
    }
    agent_end_connection();
    HP_EACH (class, &call.classes)
        (*jni)->DeleteGlobalRef(jni, *class);
}

/* A JVM that is still starting gives out no environment. */
static jint prepare(JavaVM *vm) {
    jvmtiPhase phase = JVMTI_PHASE_DEAD;
    jint error = agent_jvmti ? JNI_OK : (*vm)->GetEnv(vm, (void **)&agent_jvmti, JVMTI_VERSION_1_2);
    if (error && error != JNI_EDETACHED)
        return error;
    if (error || JVMTI(GetPhase, &phase) || phase != JVMTI_PHASE_LIVE)
        return HP_AGENT_TOO_EARLY;
    jvmtiError failure = agent_prepare_state();
    return (jint)(failure ? failure : agent_prepare_hook());
}

/* The options are "SOCKET:PATH": where hotpatch listens, and the path of this agent. */
// NOLINTNEXTLINE(readability-non-const-parameter): JVMTI's signature
JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved) {
    (void)reserved;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *colon = options ? strchr(options, ':') : NULL;
    JNIEnv *jni = NULL;
    if (!colon || (size_t)(colon - options) >= sizeof address.sun_path ||
        strlen(colon) > sizeof agent_state.path)
        return JNI_EINVAL;
    memcpy(address.sun_path, options, (size_t)(colon - options));
    memcpy(agent_state.path, colon + 1, strlen(colon));
    if ((*vm)->GetEnv(vm, (void **)&jni, JNI_VERSION_1_6) != JNI_OK)
        return JNI_EVERSION;
    jint result = prepare(vm);
    int fd = result ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return result ? result : JNI_ERR;
    result = connect(fd, (const struct sockaddr *)&address, sizeof address);
    if (result == 0)
        serve(jni, fd);
    close(fd);
    return result;
}
