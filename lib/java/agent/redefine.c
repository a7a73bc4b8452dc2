/* Changing classes. They are retransformed rather than redefined, so that the JVM keeps their
 * original bytes, and other agents' transformers still run. */
#include "java/agent/agent.h"

#include <stdlib.h>
#include <string.h>

typedef struct change {
    struct change *next;
    jweak class;         /* NULL if the commit only drops the entry of this name */
    agent_bytes payload; /* as staged: the name, the base, the replacement */
    agent_bytes base, replacement;
    agent_bytes code; /* all its methods' bytecodes after the commit, to detect drift */
    bool was_offered; /* the hook has given the JVM the replacement */
} change;

typedef struct {
    jmethodID method;
    size_t size;
} code_header;

/* The committed changes. The hook reads them on any thread on which another agent retransforms a
 * class, so they have a lock. */
static jrawMonitorID lock;
static change *held;

/* These belong to the attach listener, for the length of one connection. */
static JNIEnv *own_thread;
static change *staged;
static jclass probed; /* the class whose bytes are captured; see retransform() */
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

/* When HotSpot loads some class during a redefinition, it calls the hook with that class's name
 * but the redefined one's jclass. This tells the two calls apart. */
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
    if (is_ours && probed && (*jni)->IsSameObject(jni, probed, class)) {
        /* An invalid class version makes the JVM give up before it has changed anything. */
        agent_append(captured, bytes, (size_t)size);
        offer(bytes, (size_t)size, new_size, new_bytes);
        if (*new_bytes)
            memcpy(*new_bytes + major_version, "\0\1", 2);
    } else if (found) {
        offer(found->replacement.bytes, found->replacement.size, new_size, new_bytes);
        found->was_offered = *new_bytes || !found->replacement.size;
    } else {
        /* Another agent is retransforming. Our replacement stays, unless that agent has changed
         * the bytes that it was made from. */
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

static void set_hook(jvmtiEventMode mode) {
    (*agent_jvmti)
        ->SetEventNotificationMode(agent_jvmti, mode, JVMTI_EVENT_CLASS_FILE_LOAD_HOOK, NULL);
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
    set_hook(JVMTI_ENABLE);
}

void agent_end_redefinitions(JNIEnv *jni) {
    while (staged)
        drop(jni, &staged);
    set_hook(held ? JVMTI_ENABLE : JVMTI_DISABLE);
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

/* The bytecodes of all methods. A changed constant shows too, since it gets a new pool index. */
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

/* Retransforms the listed classes. With `last`, nothing changes: the JVM checks every class before
 * it redefines any, and the hook spoils that one after it has copied its bytes to `seen`. That
 * gives both a dry run and a way to read a class file. */
static jvmtiError retransform(const change *list, jclass last, agent_bytes *seen) {
    agent_bytes classes = {0};
    jvmtiError error = JVMTI_ERROR_NONE;
    for (; list && !error; list = list->next)
        error = list->class ? agent_append(&classes, &list->class, sizeof(jclass)) : error;
    if (last && !error)
        error = agent_append(&classes, &last, sizeof(jclass));
    probed = last;
    captured = seen;
    if (!error && classes.size)
        error = (*agent_jvmti)
                    ->RetransformClasses(agent_jvmti, (jint)(classes.size / sizeof(jclass)),
                                         (const jclass *)(void *)classes.bytes);
    probed = NULL;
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
    jclass harmless = (*call->jni)->FindClass(call->jni, "java/lang/Void");
    return harmless ? retransform(staged, harmless, &call->answer) : JVMTI_ERROR_NOT_FOUND;
}

/* Moves the first staged change to the committed ones, in place of any for the same class. */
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
