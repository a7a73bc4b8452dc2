/* Questions about classes, which the JVM's own linker answers. */
#include "java/agent/agent.h"

#include <stdarg.h>
#include <string.h>

static jvmtiError append_signature(agent_call *call, jclass class) {
    char *signature = NULL;
    jvmtiError error = (*agent_jvmti)->GetClassSignature(agent_jvmti, class, &signature, NULL);
    if (!error)
        error = agent_append(&call->answer, signature, strlen(signature) + 1);
    (*agent_jvmti)->Deallocate(agent_jvmti, (unsigned char *)signature);
    return error;
}

uint32_t agent_classes(agent_call *call) {
    jclass *classes = NULL;
    jint count = 0;
    jvmtiError error = (*agent_jvmti)->GetLoadedClasses(agent_jvmti, &count, &classes);
    for (jint i = 0; !error && i < count; i++)
        if (!(error = append_signature(call, classes[i])))
            error = agent_reply_with(call, classes[i]);
    (*agent_jvmti)->Deallocate(agent_jvmti, (unsigned char *)classes);
    return error;
}

static jobject loader_of(jclass class) {
    jobject loader = NULL;
    (*agent_jvmti)->GetClassLoader(agent_jvmti, class, &loader);
    return loader;
}

uint32_t agent_loader(agent_call *call) {
    jobject loader = loader_of(call->subject);
    jint identity = 0;
    if (!loader)
        return JVMTI_ERROR_NONE;
    (*agent_jvmti)->GetObjectHashCode(agent_jvmti, loader, &identity);
    call->reply.other = (uint32_t)identity;
    return append_signature(call, (*call->jni)->GetObjectClass(call->jni, loader));
}

/* Calls a method of the object, or with no object a static method or a constructor. It does nothing
 * while an exception is pending, so that calls can be chained. */
static jobject invoke(JNIEnv *jni, jobject object, const char *class_name, const char *name,
                      const char *descriptor, ...) {
    jclass class = (*jni)->ExceptionCheck(jni) ? NULL : (*jni)->FindClass(jni, class_name);
    bool is_static = !object && *name != '<';
    jmethodID method = class ? (is_static ? (*jni)->GetStaticMethodID
                                          : (*jni)->GetMethodID)(jni, class, name, descriptor)
                             : NULL;
    jobject result = NULL;
    va_list arguments;
    va_start(arguments, descriptor);
    if (method && object)
        result = (*jni)->CallObjectMethodV(jni, object, method, arguments);
    else if (method)
        result = (is_static ? (*jni)->CallStaticObjectMethodV
                            : (*jni)->NewObjectV)(jni, class, method, arguments);
    va_end(arguments);
    return (*jni)->ExceptionCheck(jni) ? NULL : result;
}

static jstring string(JNIEnv *jni, const char *text) {
    return (*jni)->ExceptionCheck(jni) ? NULL : (*jni)->NewStringUTF(jni, text);
}

uint32_t agent_load(agent_call *call) {
    JNIEnv *jni = call->jni;
    jobject loader = call->subject ? loader_of(call->subject)
                                   : invoke(jni, NULL, "java/lang/ClassLoader",
                                            "getSystemClassLoader", "()Ljava/lang/ClassLoader;");
    jclass class = invoke(jni, NULL, "java/lang/Class", "forName",
                          "(Ljava/lang/String;ZLjava/lang/ClassLoader;)Ljava/lang/Class;",
                          string(jni, call->payload), call->request.other != 0, loader);
    return class ? agent_reply_with(call, class) : JVMTI_ERROR_NOT_FOUND;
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
    jobject lookup = invoke(jni, NULL, LOOKUP, "<init>", "(Ljava/lang/Class;)V", call->subject);
    jobject type = invoke(jni, NULL, TYPE, "fromMethodDescriptorString",
                          "(Ljava/lang/String;Ljava/lang/ClassLoader;)L" TYPE ";",
                          string(jni, descriptor), loader_of(call->subject));
    if (*name == '<') {
        invoke(jni, lookup, LOOKUP, finder, "(Ljava/lang/Class;L" TYPE ";" TO_HANDLE, call->other,
               type);
    } else if (strstr(finder, "etter")) {
        type = invoke(jni, type, TYPE, "returnType", "()Ljava/lang/Class;");
        invoke(jni, lookup, LOOKUP, finder,
               "(Ljava/lang/Class;Ljava/lang/String;Ljava/lang/Class;" TO_HANDLE, call->other,
               string(jni, name), type);
    } else {
        invoke(jni, lookup, LOOKUP, finder,
               "(Ljava/lang/Class;Ljava/lang/String;L" TYPE ";" TO_HANDLE, call->other,
               string(jni, name), type);
    }
    return JVMTI_ERROR_NONE;
}
