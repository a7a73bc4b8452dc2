/* Any thread that loads a class comes here, so all of this is under one lock. */
#include "java/agent/agent.h"

#include "java/patch/format.h"

#include <stdlib.h>
#include <string.h>

enum {
    FILTER_SIZE = 16384
};

/* A class lives as long as its loader, so a copy is known by that and its name. */
typedef struct copy {
    struct copy *next;
    hp_arena arena;
    agent_result result; /* its loader is a weak reference */
} copy;

static jrawMonitorID lock;
static agent_ledger *in_force, *published;
static copy *copies;
/* Marks the simple names that any ledger has had. A wildcard stands only for packages. */
static bool filter[FILTER_SIZE];

jvmtiError agent_prepare_state(void) {
    return lock ? JVMTI_ERROR_NONE : JVMTI(CreateRawMonitor, "hotpatch", &lock);
}

void agent_lock(void) {
    JVMTI(RawMonitorEnter, lock);
}

void agent_unlock(void) {
    JVMTI(RawMonitorExit, lock);
}

static bool *mark_of(const char *name, size_t length) {
    size_t sum = 0;
    while (length && name[length - 1] != '/')
        sum = sum * 31 + (uint8_t)name[--length];
    return &filter[sum % FILTER_SIZE];
}

bool agent_may_concern(const char *name, size_t length) {
    return __atomic_load_n(mark_of(name, length), __ATOMIC_SEQ_CST);
}

agent_ledger *agent_ledger_new(hp_bytes bytes) {
    agent_ledger *made = calloc(1, sizeof *made);
    if (!made)
        return NULL;
    made->users = 1;
    made->size = bytes.size;
    made->bytes = hp_allocate(&made->arena, bytes.size, 1);
    if (!made->bytes ||
        !hp_succeeded(hp_ledger_decode(
            &made->arena, (hp_bytes){memcpy(made->bytes, bytes.bytes, bytes.size), bytes.size},
            &made->contents))) {
        agent_ledger_release(made);
        return NULL;
    }
    HP_EACH (patch, &made->contents.patches)
        HP_EACH (edit, &patch->edits)
            __atomic_store_n(mark_of(edit->from.class_name, strlen(edit->from.class_name)), true,
                             __ATOMIC_SEQ_CST);
    return made;
}

static agent_ledger *use(agent_ledger *ledger) {
    if (ledger)
        __atomic_add_fetch(&ledger->users, 1, __ATOMIC_SEQ_CST);
    return ledger;
}

void agent_ledger_release(agent_ledger *ledger) {
    if (!ledger || __atomic_sub_fetch(&ledger->users, 1, __ATOMIC_SEQ_CST))
        return;
    hp_arena_clear(&ledger->arena);
    free(ledger);
}

agent_ledger *agent_ledger_in_force(void) {
    agent_lock();
    agent_ledger *ledger = use(in_force);
    agent_unlock();
    return ledger;
}

void agent_ledger_enforce(agent_ledger *ledger) {
    agent_lock();
    agent_ledger_release(in_force);
    in_force = use(ledger);
    agent_unlock();
}

static const hp_java_patch *patch_of(const agent_ledger *ledger, uint32_t serial) {
    for (size_t i = 0; ledger && i < ledger->contents.patches.count; i++)
        if (ledger->contents.patches.items[i].serial == serial)
            return &ledger->contents.patches.items[i];
    return NULL;
}

static bool has_loader(JNIEnv *jni, const copy *one, jobject loader) {
    return loader ? (*jni)->IsSameObject(jni, one->result.loader, loader) : !one->result.loader;
}

static copy **find(JNIEnv *jni, jobject loader, const char *name) {
    copy **link = &copies;
    while (*link && (strcmp((*link)->result.name, name) != 0 || !has_loader(jni, *link, loader)))
        link = &(*link)->next;
    return link;
}

static const hp_copy_outcome *outcome_of(const copy *one, uint32_t serial) {
    for (size_t i = 0; one && i < one->result.outcomes.count; i++)
        if (one->result.outcomes.items[i].serial == serial)
            return &one->result.outcomes.items[i];
    return NULL;
}

static void drop(JNIEnv *jni, copy **link) {
    copy *gone = *link;
    *link = gone->next;
    if (gone->result.loader)
        (*jni)->DeleteWeakGlobalRef(jni, gone->result.loader);
    hp_arena_clear(&gone->arena);
    free(gone);
}

/* A copy matters while its loader lives, and a patch is for it or has yet to be taken out of it. */
static bool matters(JNIEnv *jni, const copy *one) {
    if (one->result.loader && (*jni)->IsSameObject(jni, one->result.loader, NULL))
        return false;
    HP_EACH (outcome, &one->result.outcomes)
        if (outcome->state == HP_COPY_PATCHED || patch_of(in_force, outcome->serial) ||
            patch_of(published, outcome->serial))
            return true;
    return false;
}

/* Writes the counts of copies into the ledger, where `status` reads them without attaching. */
static void tidy(JNIEnv *jni) {
    for (copy **link = &copies; *link;)
        if (matters(jni, *link))
            link = &(*link)->next;
        else
            drop(jni, link);
    for (size_t i = 0; in_force && i < in_force->contents.patches.count; i++) {
        const hp_java_patch *patch = &in_force->contents.patches.items[i];
        uint32_t counts[HP_COUNT(patch->copies)] = {0};
        for (const copy *one = copies; one; one = one->next) {
            const hp_copy_outcome *outcome = outcome_of(one, patch->serial);
            if (outcome)
                counts[outcome->state]++;
        }
        memcpy(in_force->bytes + patch->copies_at, counts, sizeof counts);
    }
}

void agent_ledger_publish(JNIEnv *jni) {
    agent_lock();
    agent_ledger *previous = published;
    published = use(in_force);
    tidy(jni);
    agent_state.ledger = published ? (uintptr_t)published->bytes : 0;
    agent_state.ledger_size = published ? published->size : 0;
    agent_ledger_release(previous);
    agent_unlock();
}

bool agent_is_idle(void) {
    agent_lock();
    bool is_idle = !copies && (!in_force || !in_force->contents.patches.count);
    agent_unlock();
    return is_idle;
}

static hp_error *add_outcome(copy *one, hp_copy_outcome outcome) {
    outcome.detail = hp_format(&one->arena, "%s", outcome.detail);
    HP_PUSH(&one->arena, &one->result.outcomes, outcome);
    return NULL;
}

static copy *add_copy(JNIEnv *jni, const agent_result *result) {
    copy *made = calloc(1, sizeof *made);
    if (!made)
        return NULL;
    made->result =
        (agent_result){result->loader ? (*jni)->NewWeakGlobalRef(jni, result->loader) : NULL,
                       hp_format(&made->arena, "%s", result->name),
                       .description = hp_format(&made->arena, "%s", result->description)};
    made->next = copies;
    return copies = made;
}

void agent_record(JNIEnv *jni, const agent_result *result) {
    agent_lock();
    copy **link = find(jni, result->loader, result->name);
    if (*link)
        drop(jni, link);
    copy *made = add_copy(jni, result);
    for (size_t i = 0; made && i < result->outcomes.count; i++)
        hp_ignore(add_outcome(made, result->outcomes.items[i]));
    tidy(jni);
    agent_unlock();
}

void agent_note_missed(JNIEnv *jni, jclass class, const char *name) {
    HP_SCRATCH(arena);
    agent_result result = {agent_loader_of(class), .name = name};
    agent_ledger *ledger = agent_ledger_in_force();
    bool is_stale = ledger && agent_is_stale(jni, ledger, result.loader, name, 0);
    agent_ledger_release(ledger);
    if (!is_stale)
        return;
    result.description = agent_describe_loader_of(jni, &arena, class);
    agent_lock();
    copy *one = *find(jni, result.loader, name);
    one = one ? one : add_copy(jni, &result);
    for (size_t i = 0; one && in_force && i < in_force->contents.patches.count; i++) {
        const hp_java_patch *patch = &in_force->contents.patches.items[i];
        if (hp_patch_covers(patch, name) && !outcome_of(one, patch->serial))
            hp_ignore(
                add_outcome(one, (hp_copy_outcome){patch->serial, HP_COPY_MISSED,
                                                   "it was being loaded while the patch arrived; "
                                                   "apply the patch again"}));
    }
    tidy(jni);
    agent_unlock();
}

bool agent_is_admitted(JNIEnv *jni, jobject loader, uint32_t serial) {
    bool is_admitted = false;
    agent_lock();
    for (const copy *one = copies; one && !is_admitted; one = one->next) {
        const hp_copy_outcome *outcome = outcome_of(one, serial);
        is_admitted = outcome && outcome->state == HP_COPY_PATCHED && has_loader(jni, one, loader);
    }
    agent_unlock();
    return is_admitted;
}

bool agent_is_stale(JNIEnv *jni, const agent_ledger *ledger, jobject loader, const char *name,
                    uint32_t retried_serial) {
    bool is_stale = false;
    agent_lock();
    const copy *one = *find(jni, loader, name);
    for (size_t i = 0; one && i < one->result.outcomes.count; i++) {
        const hp_copy_outcome *outcome = &one->result.outcomes.items[i];
        is_stale =
            is_stale || (outcome->state == HP_COPY_PATCHED && !patch_of(ledger, outcome->serial));
    }
    for (size_t i = 0; ledger && i < ledger->contents.patches.count; i++) {
        const hp_java_patch *patch = &ledger->contents.patches.items[i];
        const hp_copy_outcome *outcome = outcome_of(one, patch->serial);
        is_stale =
            is_stale ||
            (outcome ? outcome->state == HP_COPY_MISSED ||
                           (outcome->state == HP_COPY_OBSTRUCTED && patch->serial == retried_serial)
                     : hp_patch_covers(patch, name));
    }
    agent_unlock();
    return is_stale;
}

void agent_put_copy(hp_buffer *out, const agent_result *result, const hp_copy_outcome *outcome,
                    uint32_t handle) {
    const char *const texts[] = {result->name, result->description, outcome->detail};
    hp_put(out, &(hp_agent_copy){outcome->serial, outcome->state, handle}, sizeof(hp_agent_copy));
    for (size_t i = 0; i < HP_COUNT(texts); i++)
        hp_put(out, texts[i], strlen(texts[i]) + 1);
}

void agent_put_copies(JNIEnv *jni, hp_buffer *out) {
    agent_lock();
    tidy(jni);
    for (const copy *one = copies; one; one = one->next)
        HP_EACH (outcome, &one->result.outcomes)
            agent_put_copy(out, &one->result, outcome, 0);
    agent_unlock();
}
