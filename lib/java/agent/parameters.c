/* Before JDK 20, the class file that the JVM hands out for a retransformation lacks the names of
 * parameters, and a class that is redefined from it has arg0 for good. Frameworks bind by those
 * names, so they are read back through reflection and put in again. */
#include "java/agent/agent.h"

#include <string.h>

#define ATTRIBUTE "MethodParameters"
#define PARAMETER "java/lang/reflect/Parameter"

enum {
    LOCAL_REFERENCES = 16
};

/* The attribute's name stays among the constants when the attribute is lost. */
static bool has_lost_names(const hp_class *class) {
    bool had_names = false;
    HP_EACH (method, &class->methods)
        if (hp_attribute_named(&method->attributes, ATTRIBUTE).bytes)
            return false;
    HP_EACH (constant, &class->pool)
        had_names =
            had_names || hp_bytes_equal(*constant, (hp_bytes){(const uint8_t *)"\1\0\20" ATTRIBUTE,
                                                              3 + strlen(ATTRIBUTE)});
    return had_names;
}

static hp_bytes encode(JNIEnv *jni, hp_class_editor *editor, jobjectArray parameters) {
    hp_buffer out = {.arena = editor->arena};
    jclass class = (*jni)->FindClass(jni, PARAMETER);
    jfieldID name = class ? (*jni)->GetFieldID(jni, class, "name", "Ljava/lang/String;") : NULL;
    jfieldID flags = name ? (*jni)->GetFieldID(jni, class, "modifiers", "I") : NULL;
    if (!flags)
        return (hp_bytes){0};
    jsize count = (*jni)->GetArrayLength(jni, parameters);
    hp_java_put(&out, (uint64_t)count, 1);
    for (jsize i = 0; i < count; i++) {
        jobject parameter = (*jni)->GetObjectArrayElement(jni, parameters, i);
        jstring string = (*jni)->GetObjectField(jni, parameter, name);
        const char *text = string ? (*jni)->GetStringUTFChars(jni, string, NULL) : NULL;
        hp_java_put(&out, text ? hp_editor_text(editor, text) : 0, 2);
        hp_java_put(&out, (uint64_t)(*jni)->GetIntField(jni, parameter, flags), 2);
        if (text)
            (*jni)->ReleaseStringUTFChars(jni, string, text);
        (*jni)->DeleteLocalRef(jni, string);
        (*jni)->DeleteLocalRef(jni, parameter);
    }
    return hp_bytes_of(&out);
}

static hp_error *restore(JNIEnv *jni, hp_class_editor *editor, jobject executable) {
    jobjectArray parameters = agent_invoke(jni, executable, "java/lang/reflect/Executable",
                                           "getParameters0", "()[L" PARAMETER ";");
    char *name = NULL;
    char *descriptor = NULL;
    hp_error *error = NULL;
    if (!parameters || JVMTI(GetMethodName, (*jni)->FromReflectedMethod(jni, executable), &name,
                             &descriptor, NULL))
        return NULL;
    HP_EACH (method, &editor->methods)
        if (!error && strcmp(method->id.name, name) == 0 &&
            strcmp(method->id.descriptor, descriptor) == 0)
            error = hp_editor_set(editor, &method->attributes, ATTRIBUTE,
                                  encode(jni, editor, parameters));
    JVMTI(Deallocate, (unsigned char *)name);
    JVMTI(Deallocate, (unsigned char *)descriptor);
    return error;
}

/* If the list cannot be had, because a parameter's class is missing, nobody can ask for the names.
 */
static hp_error *restore_all(JNIEnv *jni, hp_class_editor *editor, jclass class, const char *kind) {
    jobjectArray all = agent_invoke(
        jni, class, "java/lang/Class", hp_format(editor->arena, "getDeclared%ss0", kind),
        hp_format(editor->arena, "(Z)[Ljava/lang/reflect/%s;", kind), false);
    hp_error *error = NULL;
    for (jsize i = 0; all && !error && i < (*jni)->GetArrayLength(jni, all) &&
                      (*jni)->PushLocalFrame(jni, LOCAL_REFERENCES) == 0;
         i++) {
        error = restore(jni, editor, (*jni)->GetObjectArrayElement(jni, all, i));
        (*jni)->ExceptionClear(jni);
        (*jni)->PopLocalFrame(jni, NULL);
    }
    (*jni)->ExceptionClear(jni);
    return error;
}

hp_error *agent_keep_parameter_names(JNIEnv *jni, hp_arena *arena, jclass class, hp_bytes *file) {
    hp_class parsed;
    hp_class_editor *editor = NULL;
    HP_TRY(hp_class_read(arena, *file, &parsed));
    if (!has_lost_names(&parsed))
        return NULL;
    HP_TRY(hp_editor_open(&parsed, &editor));
    HP_TRY(restore_all(jni, editor, class, "Method"));
    HP_TRY(restore_all(jni, editor, class, "Constructor"));
    return hp_editor_write(editor, file);
}
