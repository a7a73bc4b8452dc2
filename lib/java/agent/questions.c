/* Questions about classes, which the JVM's own linker answers. */
#include "java/agent/agent.h"

#include <string.h>

static uint32_t reply_with(agent_call *call, jclass class) {
    call->reply.subject = class ? agent_handle(call, class) : 0;
    return call->reply.subject ? JVMTI_ERROR_NONE : JVMTI_ERROR_NOT_FOUND;
}

uint32_t agent_classes(agent_call *call) {
    jclass *classes = NULL;
    jint count = 0;
    uint32_t error = JVMTI(GetLoadedClasses, &count, &classes);
    for (jint i = 0; !error && i < count; i++) {
        char *signature = NULL;
        if ((error = JVMTI(GetClassSignature, classes[i], &signature, NULL)))
            break;
        hp_put(&call->answer, signature, strlen(signature) + 1);
        JVMTI(Deallocate, (unsigned char *)signature);
        error = reply_with(call, classes[i]);
        (*call->jni)->DeleteLocalRef(call->jni, classes[i]);
    }
    JVMTI(Deallocate, (unsigned char *)classes);
    return error;
}

uint32_t agent_loader(agent_call *call) {
    jint identity = 0;
    if (!call->subject)
        return JVMTI_ERROR_INVALID_CLASS;
    const char *description = agent_describe_loader_of(call->jni, call->arena, call->subject);
    jobject loader = agent_loader_of(call->subject);
    if (loader)
        JVMTI(GetObjectHashCode, loader, &identity);
    call->reply.other = (uint32_t)identity;
    hp_put(&call->answer, description, strlen(description));
    return JVMTI_ERROR_NONE;
}

static jobject chosen_loader(const agent_call *call) {
    return call->subject ? agent_loader_of(call->subject)
                         : agent_invoke(call->jni, NULL, "java/lang/ClassLoader",
                                        "getSystemClassLoader", "()Ljava/lang/ClassLoader;");
}

/* Returns the one that it replaces. A pending exception stays. */
static jobject swap_context_loader(JNIEnv *jni, jobject loader) {
    jthrowable thrown = (*jni)->ExceptionOccurred(jni);
    (*jni)->ExceptionClear(jni);
    jobject thread =
        agent_invoke(jni, NULL, "java/lang/Thread", "currentThread", "()Ljava/lang/Thread;");
    jobject previous = agent_invoke(jni, thread, "java/lang/Thread", "getContextClassLoader",
                                    "()Ljava/lang/ClassLoader;");
    agent_invoke(jni, thread, "java/lang/Thread", "setContextClassLoader",
                 "(Ljava/lang/ClassLoader;)V", loader);
    if (thrown)
        (*jni)->Throw(jni, thrown);
    return previous;
}

/* An initialiser expects its application's context loader, and the attach thread has none. */
uint32_t agent_load(agent_call *call) {
    JNIEnv *jni = call->jni;
    jobject loader = chosen_loader(call);
    bool initialises = call->request.other != 0;
    jobject previous = initialises ? swap_context_loader(jni, loader) : NULL;
    jclass class = agent_invoke(jni, NULL, "java/lang/Class", "forName",
                                "(Ljava/lang/String;ZLjava/lang/ClassLoader;)Ljava/lang/Class;",
                                agent_string(jni, call->payload), initialises, loader);
    if (initialises)
        swap_context_loader(jni, previous);
    return reply_with(call, class);
}

uint32_t agent_file(agent_call *call) {
    hp_bytes file =
        agent_read_class_file(call->jni, call->arena, chosen_loader(call), call->payload);
    hp_put(&call->answer, file.bytes, file.size);
    return JVMTI_ERROR_NONE;
}

uint32_t agent_define(agent_call *call) {
    hp_bytes file = {(const uint8_t *)call->payload, call->request.size};
    hp_class class;
    if (!hp_succeeded(hp_class_read(call->arena, file, &class)))
        return JVMTI_ERROR_INVALID_CLASS_FORMAT;
    return reply_with(
        call, agent_define_class(call->jni, call->arena, chosen_loader(call), class.name, file));
}

/* Listing its constructors links a class, and runs none of its code. */
uint32_t agent_verify(agent_call *call) {
    jint status = 0;
    if (!call->subject || JVMTI(GetClassStatus, call->subject, &status))
        return JVMTI_ERROR_INVALID_CLASS;
    if (!(status & JVMTI_CLASS_STATUS_PREPARED))
        agent_invoke(call->jni, call->subject, "java/lang/Class", "getConstructors",
                     "()[Ljava/lang/reflect/Constructor;");
    call->reply.other = (status & JVMTI_CLASS_STATUS_INITIALIZED) != 0;
    return JVMTI_ERROR_NONE;
}

uint32_t agent_assignable(agent_call *call) {
    if (!call->subject || !call->other)
        return JVMTI_ERROR_INVALID_CLASS;
    call->reply.other = (*call->jni)->IsAssignableFrom(call->jni, call->subject, call->other);
    return JVMTI_ERROR_NONE;
}

#define LOOKUP "java/lang/invoke/MethodHandles$Lookup"
#define TYPE "java/lang/invoke/MethodType"
#define TO_HANDLE ")Ljava/lang/invoke/MethodHandle;"

uint32_t agent_link(agent_call *call) {
    JNIEnv *jni = call->jni;
    const char *finder = call->payload;
    const char *name = finder + strlen(finder) + 1;
    const char *descriptor = name + strlen(name) + 1;
    if (!call->subject || !call->other)
        return JVMTI_ERROR_INVALID_CLASS;
    /* Only native code may make a Lookup with all the rights of another class. */
    jobject lookup =
        agent_invoke(jni, NULL, LOOKUP, "<init>", "(Ljava/lang/Class;)V", call->subject);
    if (!*name) {
        agent_invoke(jni, lookup, LOOKUP, finder, "(Ljava/lang/Class;)Ljava/lang/Class;",
                     call->other);
        return JVMTI_ERROR_NONE;
    }
    jobject type = agent_invoke(jni, NULL, TYPE, "fromMethodDescriptorString",
                                "(Ljava/lang/String;Ljava/lang/ClassLoader;)L" TYPE ";",
                                agent_string(jni, descriptor), agent_loader_of(call->subject));
    if (*name == '<') {
        agent_invoke(jni, lookup, LOOKUP, finder, "(Ljava/lang/Class;L" TYPE ";" TO_HANDLE,
                     call->other, type);
    } else if (strstr(finder, "etter")) {
        type = agent_invoke(jni, type, TYPE, "returnType", "()Ljava/lang/Class;");
        agent_invoke(jni, lookup, LOOKUP, finder,
                     "(Ljava/lang/Class;Ljava/lang/String;Ljava/lang/Class;" TO_HANDLE, call->other,
                     agent_string(jni, name), type);
    } else {
        agent_invoke(jni, lookup, LOOKUP, finder,
                     "(Ljava/lang/Class;Ljava/lang/String;L" TYPE ";" TO_HANDLE, call->other,
                     agent_string(jni, name), type);
    }
    return JVMTI_ERROR_NONE;
}
