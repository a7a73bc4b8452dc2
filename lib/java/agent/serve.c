/* The agent's entry point and its request loop, which ends when hotpatch disconnects or dies. */
#include "java/agent/agent.h"

#include <errno.h>
#include <stdlib.h>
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

jvmtiError agent_append(agent_bytes *to, const void *bytes, size_t size) {
    unsigned char *grown = realloc(to->bytes, to->size + size + 1);
    if (!grown)
        return JVMTI_ERROR_OUT_OF_MEMORY;
    memcpy(grown + to->size, bytes, size);
    *to = (agent_bytes){grown, to->size + size};
    return JVMTI_ERROR_NONE;
}

jvmtiError agent_reply_with(agent_call *call, jclass class) {
    jclass *grown = realloc(call->classes, (call->class_count + 1) * sizeof(jclass));
    if (!grown)
        return JVMTI_ERROR_OUT_OF_MEMORY;
    call->classes = grown;
    grown[call->class_count++] = (*call->jni)->NewGlobalRef(call->jni, class);
    call->reply.subject = (uint32_t)call->class_count;
    return JVMTI_ERROR_NONE;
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
    return handle && handle <= call->class_count ? call->classes[handle - 1] : NULL;
}

static void explain_exception(agent_call *call) {
    JNIEnv *jni = call->jni;
    jthrowable thrown = (*jni)->ExceptionOccurred(jni);
    (*jni)->ExceptionClear(jni);
    jmethodID describe = (*jni)->GetMethodID(jni, (*jni)->GetObjectClass(jni, thrown), "toString",
                                             "()Ljava/lang/String;");
    jstring string = describe ? (*jni)->CallObjectMethod(jni, thrown, describe) : NULL;
    (*jni)->ExceptionClear(jni);
    const char *text = string ? (*jni)->GetStringUTFChars(jni, string, NULL) : NULL;
    if (!text)
        return;
    agent_append(&call->answer, text, strlen(text));
    (*jni)->ReleaseStringUTFChars(jni, string, text);
}

static uint32_t answer(agent_call *call) {
    static uint32_t (*const requests[])(agent_call *) = {
        [HP_AGENT_CLASSES] = agent_classes,   [HP_AGENT_HELD] = agent_held,
        [HP_AGENT_LOADER] = agent_loader,     [HP_AGENT_LOAD] = agent_load,
        [HP_AGENT_BYTES] = agent_class_bytes, [HP_AGENT_ASSIGNABLE] = agent_assignable,
        [HP_AGENT_LINK] = agent_link,         [HP_AGENT_STAGE] = agent_stage,
        [HP_AGENT_REHEARSE] = agent_rehearse, [HP_AGENT_COMMIT] = agent_commit};
    JNIEnv *jni = call->jni;
    uint32_t code = call->request.code;
    char *name = NULL;
    if (code == 0 || code >= sizeof requests / sizeof *requests ||
        (*jni)->PushLocalFrame(jni, LOCAL_REFERENCES) != 0) {
        (*jni)->ExceptionClear(jni);
        return JVMTI_ERROR_NOT_AVAILABLE;
    }
    call->subject = class_of(call, call->request.subject);
    call->other = class_of(call, call->request.other);
    code = requests[code](call);
    if ((*jni)->ExceptionCheck(jni)) {
        code = HP_AGENT_THROWN;
        call->answer.size = 0;
        explain_exception(call);
    } else if (code && !(*agent_jvmti)->GetErrorName(agent_jvmti, (jvmtiError)code, &name)) {
        call->answer.size = 0;
        agent_append(&call->answer, name, strlen(name));
        (*agent_jvmti)->Deallocate(agent_jvmti, (unsigned char *)name);
    }
    (*jni)->PopLocalFrame(jni, NULL);
    return code;
}

static bool serve_one(int fd, agent_call *call) {
    if (!transfer(fd, &call->request, sizeof call->request, RECEIVE) ||
        call->request.size > HP_AGENT_MAX_PAYLOAD)
        return false;
    char *payload = calloc(1, call->request.size + PAYLOAD_ZEROS);
    bool is_open = payload && transfer(fd, payload, call->request.size, RECEIVE);
    if (is_open) {
        call->payload = payload;
        call->reply = (hp_agent_message){0};
        call->answer.size = 0;
        call->reply.code = answer(call);
        call->reply.size = (uint32_t)call->answer.size;
        is_open = transfer(fd, &call->reply, sizeof call->reply, SEND) &&
                  transfer(fd, call->answer.bytes, call->answer.size, SEND);
    }
    free(payload);
    return is_open;
}

static void serve(JNIEnv *jni, int fd) {
    const struct timeval timeout = {TIMEOUT_SECONDS, 0};
    agent_call call = {.jni = jni};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    agent_begin_redefinitions(jni);
    while (serve_one(fd, &call)) {
    }
    agent_end_redefinitions(jni);
    for (size_t i = 0; i < call.class_count; i++)
        (*jni)->DeleteGlobalRef(jni, call.classes[i]);
    free(call.classes);
    free(call.answer.bytes);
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
    if ((*vm)->GetEnv(vm, (void **)&jni, JNI_VERSION_1_6) != JNI_OK ||
        (!agent_jvmti && (*vm)->GetEnv(vm, (void **)&agent_jvmti, JVMTI_VERSION_1_2) != JNI_OK))
        return JNI_EVERSION;
    jint result = (jint)agent_prepare_redefinition();
    int fd = result ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return result ? result : JNI_ERR;
    result = connect(fd, (const struct sockaddr *)&address, sizeof address);
    if (result == 0)
        serve(jni, fd);
    close(fd);
    return result;
}
