/* Changing classes. They are retransformed rather than redefined, so that the JVM keeps their first
 * bytes, and other agents' transformers still take their turn. */
#include "java/agent/agent.h"

#include <stdlib.h>
#include <string.h>

typedef struct change {
    struct change *next;
    jweak class;         /* NULL if it is only to be forgotten */
    agent_bytes payload; /* as staged: the name, the base, the replacement */
    agent_bytes base, replacement;
    agent_bytes code; /* of all its methods, just after the commit */
    bool was_offered;
} change;

typedef struct {
    jmethodID method;
    size_t size;
} code_header;

/* Other threads come to the hook when other agents change a class. */
static jrawMonitorID lock;
static change *held;

static JNIEnv *own_thread;
static change *staged;
static jclass spoiled;
static agent_bytes *captured;

static change *find(JNIEnv *jni, change *list, jclass class) {
    while (list && !(*jni)->IsSameObject(jni, list->class, class))
        list = list->next;
    return list;
}

static void offer(const void *bytes, size_t size, jint *new_size, unsigned char **new_bytes) {
    if (size && !(*agent_jvmti)->Allocate(agent_jvmti, (jlong)size, new_bytes)) {
        memcpy(*new_bytes, bytes, size);
        *new_size = (jint)size;
    }
}

/* HotSpot also passes the class that it is redefining with any that it has to load meanwhile. */
static bool is_that_class(JNIEnv *jni, jclass class, jobject loader, const char *name) {
    char *signature = NULL;
    jobject own_loader = NULL;
    if (!class || !name || (*agent_jvmti)->GetClassSignature(agent_jvmti, class, &signature, NULL))
        return false;
    bool is_named =
        strlen(signature) == strlen(name) + 2 && strncmp(signature + 1, name, strlen(name)) == 0;
    (*agent_jvmti)->Deallocate(agent_jvmti, (unsigned char *)signature);
    return is_named && !(*agent_jvmti)->GetClassLoader(agent_jvmti, class, &own_loader) &&
           (*jni)->IsSameObject(jni, loader, own_loader);
}

static void JNICALL on_class_file(jvmtiEnv *jvmti, JNIEnv *jni, jclass class, jobject loader,
                                  const char *name, jobject domain, jint size,
                                  const unsigned char *bytes, jint *new_size,
                                  unsigned char **new_bytes) {
    (void)domain;
    const size_t major_version = 6;
    if (!is_that_class(jni, class, loader, name))
        return;
    bool is_ours = jni == __atomic_load_n(&own_thread, __ATOMIC_RELAXED);
    change *found = is_ours ? find(jni, staged, class) : NULL;
    if (is_ours && spoiled && (*jni)->IsSameObject(jni, spoiled, class)) {
        /* A version that no JVM takes ends the retransformation before it has changed anything. */
        agent_append(captured, bytes, (size_t)size);
        offer(bytes, (size_t)size, new_size, new_bytes);
        if (*new_bytes)
            memcpy(*new_bytes + major_version, "\0\1", 2);
    } else if (found) {
        offer(found->replacement.bytes, found->replacement.size, new_size, new_bytes);
        found->was_offered = *new_bytes || !found->replacement.size;
    } else {
        /* Where another agent has changed what ours was made from, its change stands. */
        (*jvmti)->RawMonitorEnter(jvmti, lock);
        found = find(jni, held, class);
        if (found && found->base.size == (size_t)size &&
            memcmp(found->base.bytes, bytes, found->base.size) == 0)
            offer(found->replacement.bytes, found->replacement.size, new_size, new_bytes);
        (*jvmti)->RawMonitorExit(jvmti, lock);
    }
}

jvmtiError agent_prepare_redefinition(void) {
    const jvmtiCapabilities needed = {.can_retransform_classes = 1, .can_get_bytecodes = 1};
    const jvmtiEventCallbacks callbacks = {.ClassFileLoadHook = on_class_file};
    if (lock)
        return JVMTI_ERROR_NONE;
    jvmtiError error = (*agent_jvmti)->AddCapabilities(agent_jvmti, &needed);
    if (!error)
        error = (*agent_jvmti)->SetEventCallbacks(agent_jvmti, &callbacks, sizeof callbacks);
    return error ? error : (*agent_jvmti)->CreateRawMonitor(agent_jvmti, "hotpatch", &lock);
}

static void set_hook(bool on) {
    (*agent_jvmti)
        ->SetEventNotificationMode(agent_jvmti, on ? JVMTI_ENABLE : JVMTI_DISABLE,
                                   JVMTI_EVENT_CLASS_FILE_LOAD_HOOK, NULL);
}

static void drop(JNIEnv *jni, change **link) {
    change *gone = *link;
    *link = gone->next;
    if (gone->class)
        (*jni)->DeleteWeakGlobalRef(jni, gone->class);
    free(gone->payload.bytes);
    free(gone->code.bytes);
    free(gone);
}

void agent_begin_redefinitions(JNIEnv *jni) {
    __atomic_store_n(&own_thread, jni, __ATOMIC_RELAXED);
    set_hook(true);
}

void agent_end_redefinitions(JNIEnv *jni) {
    while (staged)
        drop(jni, &staged);
    set_hook(held != NULL);
    __atomic_store_n(&own_thread, NULL, __ATOMIC_RELAXED);
}

static void append_code(agent_bytes *code, jmethodID method) {
    unsigned char *bytes = NULL;
    jint size = 0;
    if ((*agent_jvmti)->GetBytecodes(agent_jvmti, method, &size, &bytes)) /* native */
        return;
    if (!agent_append(code, &(code_header){method, (size_t)size}, sizeof(code_header)) && size)
        agent_append(code, bytes, (size_t)size);
    (*agent_jvmti)->Deallocate(agent_jvmti, bytes);
}

static int compare_methods(const void *a, const void *b) {
    return memcmp(a, b, sizeof(jmethodID));
}

/* A changed constant shows here too: the JVM gives it a new place in the pool. */
static agent_bytes code_of(jclass class) {
    agent_bytes code = {0};
    jmethodID *methods = NULL;
    jint count = 0;
    if ((*agent_jvmti)->GetClassMethods(agent_jvmti, class, &count, &methods) || !count)
        return code;
    qsort(methods, (size_t)count, sizeof(jmethodID), compare_methods);
    for (jint i = 0; i < count; i++)
        append_code(&code, methods[i]);
    (*agent_jvmti)->Deallocate(agent_jvmti, (unsigned char *)methods);
    return code;
}

uint32_t agent_held(agent_call *call) {
    const change *one = held;
    for (uint32_t i = 0; one && i < call->request.subject; i++)
        one = one->next;
    if (!one)
        return JVMTI_ERROR_NOT_FOUND;
    const char *name = (const char *)one->payload.bytes;
    jclass class = (*call->jni)->NewLocalRef(call->jni, one->class);
    jvmtiError error = agent_append(&call->answer, name, strlen(name));
    if (error || !class)
        return error;
    agent_bytes now = code_of(class);
    call->reply.other = now.size == one->code.size &&
                        (!now.size || memcmp(now.bytes, one->code.bytes, now.size) == 0);
    free(now.bytes);
    return agent_reply_with(call, class);
}

/* The staged classes, and then `last`. The JVM checks each in turn before it changes any. */
static jvmtiError retransform(const change *list, jclass last, agent_bytes *seen) {
    agent_bytes classes = {0};
    jvmtiError error = JVMTI_ERROR_NONE;
    for (; list && !error; list = list->next)
        error = list->class ? agent_append(&classes, &list->class, sizeof(jclass)) : error;
    if (last && !error)
        error = agent_append(&classes, &last, sizeof(jclass));
    spoiled = last;
    captured = seen;
    if (!error && classes.size)
        error = (*agent_jvmti)
                    ->RetransformClasses(agent_jvmti, (jint)(classes.size / sizeof(jclass)),
                                         (const jclass *)(void *)classes.bytes);
    spoiled = NULL;
    captured = NULL;
    free(classes.bytes);
    return last && seen->size ? JVMTI_ERROR_NONE : error;
}

uint32_t agent_class_bytes(agent_call *call) {
    return call->subject ? retransform(NULL, call->subject, &call->answer)
                         : JVMTI_ERROR_INVALID_CLASS;
}

uint32_t agent_stage(agent_call *call) {
    size_t name_size = strlen(call->payload) + 1;
    size_t base_size = call->request.other;
    if (name_size + base_size > call->request.size)
        return JVMTI_ERROR_ILLEGAL_ARGUMENT;
    change *made = calloc(1, sizeof *made);
    if (!made || agent_append(&made->payload, call->payload, call->request.size)) {
        free(made);
        return JVMTI_ERROR_OUT_OF_MEMORY;
    }
    made->base = (agent_bytes){made->payload.bytes + name_size, base_size};
    made->replacement =
        (agent_bytes){made->base.bytes + base_size, call->request.size - name_size - base_size};
    made->class = call->subject ? (*call->jni)->NewWeakGlobalRef(call->jni, call->subject) : NULL;
    made->next = staged;
    staged = made;
    return JVMTI_ERROR_NONE;
}

uint32_t agent_rehearse(agent_call *call) {
    jclass bystander = (*call->jni)->FindClass(call->jni, "java/lang/Void");
    return bystander ? retransform(staged, bystander, &call->answer) : JVMTI_ERROR_NOT_FOUND;
}

static void hold(JNIEnv *jni) {
    change **link = &held;
    if (staged->was_offered && staged->replacement.size)
        staged->code = code_of(staged->class);
    (*agent_jvmti)->RawMonitorEnter(agent_jvmti, lock);
    while (*link && strcmp((char *)(*link)->payload.bytes, (char *)staged->payload.bytes) != 0)
        link = &(*link)->next;
    if (*link)
        drop(jni, link);
    if (staged->replacement.size) {
        change *kept = staged;
        staged = kept->next;
        kept->next = held;
        held = kept;
    } else {
        drop(jni, &staged);
    }
    (*agent_jvmti)->RawMonitorExit(agent_jvmti, lock);
}

uint32_t agent_commit(agent_call *call) {
    static agent_bytes ledger;
    agent_bytes next = {0};
    jvmtiError error = agent_append(&next, call->payload, call->request.size);
    if (!error)
        error = retransform(staged, NULL, NULL);
    if (error) {
        free(next.bytes);
        return error;
    }
    while (staged)
        hold(call->jni);
    agent_state.ledger = (uintptr_t)next.bytes;
    agent_state.ledger_size = next.size;
    free(ledger.bytes);
    ledger = next;
    return JVMTI_ERROR_NONE;
}
