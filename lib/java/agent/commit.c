/* Changing loaded classes. They are retransformed rather than redefined, so that the JVM keeps
 * their original bytes, and other agents' transformers still run. */
#include "java/agent/agent.h"

#include <string.h>

typedef HP_VECTOR(jclass) class_list;

static hp_error *add_class(hp_arena *arena, class_list *list, jclass class) {
    HP_PUSH(arena, list, class);
    return NULL;
}

static hp_error *find_adders(hp_arena *arena, const hp_ledger *ledger, agent_result *result) {
    HP_EACH (patch, &ledger->patches)
        HP_EACH (edit, &patch->edits)
            if (edit->kind == HP_JAVA_ADD && strcmp(edit->from.class_name, result->name) == 0)
                HP_PUSH(arena, &result->outcomes,
                        (hp_copy_outcome){patch->serial, HP_COPY_OBSTRUCTED,
                                          "its initialiser has failed, so the code that uses it "
                                          "throws; revert the patch"});
    return NULL;
}

/* The JVM has no event for an initialiser that fails, so it is noticed only here. */
static void note_failed(JNIEnv *jni, jclass class, const char *name) {
    HP_SCRATCH(scratch);
    agent_ledger *ledger = agent_ledger_in_force();
    agent_result result = {agent_loader_of(class), .name = name};
    if (ledger && hp_succeeded(find_adders(&scratch, &ledger->contents, &result)) &&
        result.outcomes.count) {
        result.description = agent_describe_loader_of(jni, &scratch, class);
        agent_record(jni, &result);
    }
    agent_ledger_release(ledger);
}

/* The loaded classes that a patch may concern. One whose initialiser failed can never run. */
static jvmtiError find_concerned(agent_call *call, class_list *found) {
    jclass *classes = NULL;
    jint count = 0;
    jvmtiError error = JVMTI(GetLoadedClasses, &count, &classes);
    for (jint i = 0; !error && i < count; i++) {
        HP_SCRATCH(scratch);
        const char *name = agent_name_of(&scratch, classes[i]);
        jint status = 0;
        bool is_concerned = *name && agent_may_concern(name, strlen(name)) &&
                            !JVMTI(GetClassStatus, classes[i], &status);
        if (status & JVMTI_CLASS_STATUS_ERROR)
            note_failed(call->jni, classes[i], name);
        if (is_concerned && !(status & JVMTI_CLASS_STATUS_ERROR))
            hp_ignore(add_class(call->arena, found, classes[i]));
        else
            (*call->jni)->DeleteLocalRef(call->jni, classes[i]);
    }
    JVMTI(Deallocate, (unsigned char *)classes);
    return error;
}

/* With `job->spoiled`, nothing changes: the JVM checks every class before it redefines any, and
 * rejects that one, which comes last. */
static jvmtiError redefine_stale(agent_call *call, agent_redefinition *job) {
    class_list concerned = {0};
    class_list stale = {0};
    jvmtiError error = find_concerned(call, &concerned);
    HP_EACH (class, &concerned)
        if (agent_is_stale(call->jni, job->ledger, agent_loader_of(*class),
                           agent_name_of(call->arena, *class), call->request.other))
            hp_ignore(add_class(call->arena, &stale, *class));
    if (job->spoiled && stale.count)
        hp_ignore(add_class(call->arena, &stale, job->spoiled));
    if (call->arena->exhausted)
        return JVMTI_ERROR_OUT_OF_MEMORY;
    return error ? error : agent_retransform(job, stale.items, stale.count);
}

static void end_job(JNIEnv *jni, const agent_redefinition *job) {
    HP_EACH (one, &job->classes) {
        (*jni)->DeleteGlobalRef(jni, one->class);
        (*jni)->DeleteGlobalRef(jni, one->result.loader);
    }
}

uint32_t agent_class_bytes(agent_call *call) {
    agent_redefinition job = {call->arena, .spoiled = call->subject};
    jvmtiError error =
        call->subject ? agent_retransform(&job, &call->subject, 1) : JVMTI_ERROR_INVALID_CLASS;
    call->answer = job.seen;
    call->answer.arena = call->arena;
    return error;
}

static agent_ledger *ledger_in(const agent_call *call) {
    return agent_ledger_new((hp_bytes){(const uint8_t *)call->payload, call->request.size});
}

uint32_t agent_rehearse(agent_call *call) {
    agent_ledger *ledger = ledger_in(call);
    agent_redefinition job = {call->arena, ledger,
                              .spoiled = (*call->jni)->FindClass(call->jni, "java/lang/Void")};
    jvmtiError error =
        ledger && job.spoiled ? redefine_stale(call, &job) : JVMTI_ERROR_ILLEGAL_ARGUMENT;
    HP_EACH (one, &job.classes)
        HP_EACH (outcome, &one->result.outcomes)
            agent_put_copy(&call->answer, &one->result, outcome, agent_handle(call, one->class));
    end_job(call->jni, &job);
    agent_ledger_release(ledger);
    return error;
}

/* The ledger comes into force before the loaded classes are listed, so that a class which is loaded
 * meanwhile is either on that list or patched as it loads. */
static jvmtiError enforce(agent_call *call, agent_ledger *ledger) {
    agent_redefinition job = {call->arena, .ledger = ledger};
    agent_ledger_enforce(ledger);
    jvmtiError error = redefine_stale(call, &job);
    for (size_t i = 0; !error && i < job.classes.count; i++)
        agent_record(call->jni, &job.classes.items[i].result);
    end_job(call->jni, &job);
    return error;
}

uint32_t agent_commit(agent_call *call) {
    agent_ledger *previous = agent_ledger_in_force();
    agent_ledger *next = ledger_in(call);
    jvmtiError error = next ? enforce(call, next) : JVMTI_ERROR_ILLEGAL_ARGUMENT;
    if (error && next)
        enforce(call, previous);
    agent_ledger_publish(call->jni);
    agent_ledger_release(next);
    agent_ledger_release(previous);
    call->reply.other = agent_others_have_loaded();
    return error;
}

uint32_t agent_copies(agent_call *call) {
    class_list concerned = {0};
    jint version = 0;
    jvmtiError error = find_concerned(call, &concerned);
    HP_EACH (class, &concerned)
        agent_note_missed(call->jni, *class, agent_name_of(call->arena, *class));
    agent_put_copies(call->jni, &call->answer);
    JVMTI(GetVersionNumber, &version);
    call->reply.other = (uint32_t)(version & JVMTI_VERSION_MASK_MAJOR) >> JVMTI_VERSION_SHIFT_MAJOR;
    return error;
}
