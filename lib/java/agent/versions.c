/* Once an agent has changed a class, HotSpot before 20 starts each retransformation from the
 * class's first file, even if a debugger or another agent has redefined it since. Our next change
 * would undo theirs. So their file is kept here, and takes the first one's place. */
#include "java/agent/agent.h"

#include "java/classfile/spelling.h"

#include <stdlib.h>
#include <string.h>

typedef struct history {
    struct history *next;
    jweak loader;
    uint64_t first;   /* the fingerprint of the file that the JVM last gave us for a change */
    hp_bytes theirs;  /* what others have redefined the class with since; it is from malloc */
    hp_bytes offered; /* the same, until the JVM is known to have taken it */
    jint redefinitions_before;
    char name[];
} history;

static history *histories;

/* It does not depend on the order of the constants. */
static uint64_t fingerprint(hp_bytes file) {
    HP_SCRATCH(scratch);
    hp_class class;
    uint64_t sum = 0;
    if (!hp_succeeded(hp_class_read(&scratch, file, &class)))
        return 0;
    HP_EACH (method, &class.methods) {
        const char *code = "";
        hp_ignore(hp_spell_method(&class, method, NULL, &code));
        for (sum++; *code; code++)
            sum = sum * 1000003 + (uint8_t)*code;
    }
    return sum;
}

static jint count_redefinitions(JNIEnv *jni, jclass class) {
    jfieldID field = class ? (*jni)->GetFieldID(jni, (*jni)->GetObjectClass(jni, class),
                                                "classRedefinedCount", "I")
                           : NULL;
    (*jni)->ExceptionClear(jni);
    return field ? (*jni)->GetIntField(jni, class, field) : 0;
}

static void replace(hp_bytes *place, hp_bytes with) {
    free((void *)place->bytes);
    *place = with;
}

/* It drops the histories of unloaded classes on its way. */
static history *find(JNIEnv *jni, const agent_result *copy) {
    for (history **link = &histories, *one = NULL; (one = *link);) {
        if (one->loader && (*jni)->IsSameObject(jni, one->loader, NULL)) {
            *link = one->next;
            (*jni)->DeleteWeakGlobalRef(jni, one->loader);
            replace(&one->theirs, (hp_bytes){0});
            replace(&one->offered, (hp_bytes){0});
            free(one);
        } else if (strcmp(one->name, copy->name) == 0 &&
                   (*jni)->IsSameObject(jni, one->loader, copy->loader)) {
            return one;
        } else {
            link = &one->next;
        }
    }
    return NULL;
}

static history *add(JNIEnv *jni, const agent_result *copy) {
    history *made = calloc(1, sizeof *made + strlen(copy->name) + 1);
    if (!made)
        return NULL;
    memcpy(made->name, copy->name, strlen(copy->name) + 1);
    made->loader = copy->loader ? (*jni)->NewWeakGlobalRef(jni, copy->loader) : NULL;
    made->next = histories;
    return histories = made;
}

static void settle(history *one, jint redefinitions) {
    if (one->offered.size && redefinitions > one->redefinitions_before)
        replace(&one->theirs, one->offered);
    else
        free((void *)one->offered.bytes);
    one->offered = (hp_bytes){0};
}

void agent_note_foreign_file(JNIEnv *jni, const agent_result *copy, jclass class, hp_bytes file) {
    jint redefinitions = count_redefinitions(jni, class);
    agent_lock();
    history *one = find(jni, copy);
    uint8_t *bytes = one ? malloc(file.size) : NULL;
    if (bytes) {
        settle(one, redefinitions);
        one->offered = (hp_bytes){memcpy(bytes, file.bytes, file.size), file.size};
        one->redefinitions_before = redefinitions;
    }
    agent_unlock();
}

hp_bytes agent_latest_file(JNIEnv *jni, hp_arena *arena, const agent_result *copy, jclass class,
                           hp_bytes given) {
    jint redefinitions = count_redefinitions(jni, class);
    uint64_t print = fingerprint(given);
    hp_buffer latest = {.arena = arena};
    agent_lock();
    history *one = find(jni, copy);
    if (one || (one = add(jni, copy))) {
        settle(one, redefinitions);
        if (print != one->first)
            replace(&one->theirs, (hp_bytes){0});
        one->first = print;
        if (one->theirs.size)
            hp_put(&latest, one->theirs.bytes, one->theirs.size);
    }
    agent_unlock();
    return latest.size ? hp_bytes_of(&latest) : given;
}
