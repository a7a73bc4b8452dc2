#include "java/agent/agent.h"

#include <stdarg.h>
#include <string.h>

#define LOADER "java/lang/ClassLoader"
#define STRING "Ljava/lang/String;"
#define STREAM "java/io/InputStream"

enum {
    LOCAL_REFERENCES = 32,
    MAX_DESCRIBED = 1024
};

jobject agent_invoke(JNIEnv *jni, jobject object, const char *class_name, const char *name,
                     const char *descriptor, ...) {
    jclass class = (*jni)->ExceptionCheck(jni) ? NULL : (*jni)->FindClass(jni, class_name);
    bool is_static = !object && *name != '<';
    jmethodID method = class ? (is_static ? (*jni)->GetStaticMethodID
                                          : (*jni)->GetMethodID)(jni, class, name, descriptor)
                             : NULL;
    jobject result = NULL;
    va_list arguments;
    va_start(arguments, descriptor);
    if (method && object && descriptor[strlen(descriptor) - 1] == 'V')
        (*jni)->CallVoidMethodV(jni, object, method, arguments);
    else if (method && object)
        result = (*jni)->CallObjectMethodV(jni, object, method, arguments);
    else if (method)
        result = (is_static ? (*jni)->CallStaticObjectMethodV
                            : (*jni)->NewObjectV)(jni, class, method, arguments);
    va_end(arguments);
    bool has_thrown = (*jni)->ExceptionCheck(jni);
    (*jni)->DeleteLocalRef(jni, class);
    return has_thrown ? NULL : result;
}

/* A method without parameters. NULL leads to NULL. */
static jobject get(JNIEnv *jni, jobject object, const char *class_name, const char *name,
                   const char *descriptor) {
    return object ? agent_invoke(jni, object, class_name, name, descriptor) : NULL;
}

jstring agent_string(JNIEnv *jni, const char *text) {
    return (*jni)->ExceptionCheck(jni) ? NULL : (*jni)->NewStringUTF(jni, text);
}

static const char *text_of(JNIEnv *jni, hp_arena *arena, jobject object) {
    jstring string = get(jni, object, "java/lang/Object", "toString", "()" STRING);
    const char *characters = string ? (*jni)->GetStringUTFChars(jni, string, NULL) : NULL;
    const char *text = hp_format(arena, "%.*s", MAX_DESCRIBED, characters ? characters : "");
    if (characters)
        (*jni)->ReleaseStringUTFChars(jni, string, characters);
    (*jni)->ExceptionClear(jni);
    return text;
}

const char *agent_caught(JNIEnv *jni, hp_arena *arena) {
    jthrowable thrown = (*jni)->ExceptionOccurred(jni);
    (*jni)->ExceptionClear(jni);
    const char *text = text_of(jni, arena, thrown);
    const char *cause = text_of(
        jni, arena, get(jni, thrown, "java/lang/Throwable", "getCause", "()Ljava/lang/Throwable;"));
    bool adds_cause = *cause && !strchr(text, ':');
    return thrown
               ? hp_format(arena, "%s%s%s", text, adds_cause ? ": " : "", adds_cause ? cause : "")
               : NULL;
}

jobject agent_loader_of(jclass class) {
    jobject loader = NULL;
    JVMTI(GetClassLoader, class, &loader);
    return loader;
}

const char *agent_name_of(hp_arena *arena, jclass class) {
    char *signature = NULL;
    if (JVMTI(GetClassSignature, class, &signature, NULL))
        return "";
    const char *name = *signature == 'L' ? hp_java_class_of(arena, signature) : "";
    JVMTI(Deallocate, (unsigned char *)signature);
    return name;
}

const char *agent_describe_loader(JNIEnv *jni, hp_arena *arena, jobject loader, jobject domain) {
    jint identity = 0;
    if (!loader)
        return "boot";
    JVMTI(GetObjectHashCode, loader, &identity);
    const char *class = agent_name_of(arena, (*jni)->GetObjectClass(jni, loader));
    const char *name = text_of(jni, arena, get(jni, loader, LOADER, "getName", "()" STRING));
    jobject source = get(jni, domain, "java/security/ProtectionDomain", "getCodeSource",
                         "()Ljava/security/CodeSource;");
    const char *location =
        text_of(jni, arena,
                get(jni, source, "java/security/CodeSource", "getLocation", "()Ljava/net/URL;"));
    return hp_format(arena, "%s@%x%s%s%s%s%s", hp_java_simple_name(class), (unsigned)identity,
                     *name ? " '" : "", name, *name ? "'" : "", *location ? " " : "", location);
}

const char *agent_describe_loader_of(JNIEnv *jni, hp_arena *arena, jclass class) {
    jobject domain = get(jni, class, "java/lang/Class", "getProtectionDomain",
                         "()Ljava/security/ProtectionDomain;");
    (*jni)->ExceptionClear(jni);
    return agent_describe_loader(jni, arena, agent_loader_of(class), domain);
}

hp_bytes agent_read_class_file(JNIEnv *jni, hp_arena *arena, jobject loader, const char *name) {
    hp_bytes file = {0};
    if ((*jni)->PushLocalFrame(jni, LOCAL_REFERENCES) != 0) {
        (*jni)->ExceptionClear(jni);
        return file;
    }
    /* Only the JDK may define a class beneath java/, and not every loader passes on its files. */
    loader = strncmp(name, "java/", 5) == 0 ? NULL : loader;
    jobject stream = agent_invoke(
        jni, loader, LOADER, loader ? "getResourceAsStream" : "getSystemResourceAsStream",
        "(" STRING ")L" STREAM ";", agent_string(jni, hp_format(arena, "%s.class", name)));
    jbyteArray array = get(jni, stream, STREAM, "readAllBytes", "()[B");
    (*jni)->ExceptionClear(jni);
    jsize size = array ? (*jni)->GetArrayLength(jni, array) : 0;
    jbyte *bytes = size ? hp_allocate(arena, (size_t)size, 1) : NULL;
    if (bytes) {
        (*jni)->GetByteArrayRegion(jni, array, 0, size, bytes);
        file = (hp_bytes){(const uint8_t *)bytes, (size_t)size};
    }
    get(jni, stream, STREAM, "close", "()V");
    (*jni)->ExceptionClear(jni);
    (*jni)->PopLocalFrame(jni, NULL);
    return file;
}

static jclass find_defined(JNIEnv *jni, hp_arena *arena, jobject loader, const char *name) {
    jstring dotted = agent_string(jni, hp_java_dotted(arena, name));
    jclass class =
        loader ? agent_invoke(jni, loader, LOADER, "findLoadedClass",
                              "(" STRING ")Ljava/lang/Class;", dotted)
               : agent_invoke(jni, NULL, "java/lang/Class", "forName",
                              "(" STRING "ZL" LOADER ";)Ljava/lang/Class;", dotted, false, NULL);
    (*jni)->ExceptionClear(jni);
    return class;
}

jclass agent_define_class(JNIEnv *jni, hp_arena *arena, jobject loader, const char *name,
                          hp_bytes file) {
    jclass class = find_defined(jni, arena, loader, name);
    if (!class)
        class = (*jni)->DefineClass(jni, name, loader, (const jbyte *)file.bytes, (jsize)file.size);
    jthrowable thrown = (*jni)->ExceptionOccurred(jni);
    (*jni)->ExceptionClear(jni);
    /* Another thread may have been first, with another of the patch's classes. */
    if (thrown && !(class = find_defined(jni, arena, loader, name)))
        (*jni)->Throw(jni, thrown);
    return class;
}
