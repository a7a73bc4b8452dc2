/* The JVM calls the hook with each class file that it loads or redefines, after the agents that it
 * had before this one. So a patch goes on top of their work, and those that come later see it. */
#include "java/agent/agent.h"

#include "java/patch/needs.h"

#include <string.h>

enum {
    VERSION_OFFSET = 6,
    LOCAL_REFERENCES = 64
};

typedef struct {
    const char *name;
    const hp_class *class;
} known_file;

/* One call of the hook. */
typedef struct {
    JNIEnv *jni;
    hp_arena *arena;
    jclass redefined; /* NULL while the class is being loaded */
    jobject domain;
    bool is_checked; /* hotpatch has linked the patches' code in this loader */
    HP_VECTOR(known_file) files;
    agent_result result;
} visit;

/* These belong to the attach listener. */
static JNIEnv *own_thread;
static agent_redefinition *own_job;
static bool others_have_loaded;

static hp_error *remember_file(visit *self, known_file file) {
    HP_PUSH(self->arena, &self->files, file);
    return NULL;
}

static const hp_class *find_file(void *context, const char *name) {
    visit *self = context;
    HP_EACH (file, &self->files)
        if (strcmp(file->name, name) == 0)
            return file->class;
    hp_bytes bytes = agent_read_class_file(self->jni, self->arena, self->result.loader, name);
    hp_class *class = hp_allocate(self->arena, 1, sizeof *class);
    if (class && !hp_succeeded(hp_class_read(self->arena, bytes, class)))
        class = NULL;
    hp_ignore(remember_file(self, (known_file){name, class}));
    return class;
}

/* Such a class would ask for its method handles on a thread of the program, and be denied. */
static bool is_forbidden(const visit *self, const hp_java_edit *edit) {
    bool has_manager = !self->is_checked && strstr(edit->from.class_name, HP_JAVA_ACCESS_SUFFIX) &&
                       agent_invoke(self->jni, NULL, "java/lang/System", "getSecurityManager",
                                    "()Ljava/lang/SecurityManager;");
    (*self->jni)->ExceptionClear(self->jni);
    return has_manager;
}

static bool knows(void *context, const hp_java_patch *patch) {
    const visit *self = context;
    return self->is_checked || agent_is_admitted(self->jni, self->result.loader, patch->serial);
}

static hp_error *admit(void *context, const hp_java_patch *patch) {
    visit *self = context;
    JNIEnv *jni = self->jni;
    if (agent_is_admitted(jni, self->result.loader, patch->serial))
        return NULL;
    if (!self->is_checked)
        HP_TRY(hp_check_needs(self->arena, patch, &(hp_class_finder){find_file, self}));
    HP_EACH (edit, &patch->edits) {
        if (edit->kind != HP_JAVA_ADD)
            continue;
        if (is_forbidden(self, edit))
            return hp_refuse("a security manager is in the way; apply the patch again");
        if ((*jni)->PushLocalFrame(jni, LOCAL_REFERENCES) == 0) {
            agent_define_class(jni, self->arena, self->result.loader, edit->from.class_name,
                               edit->class_file);
            (*jni)->PopLocalFrame(jni, NULL);
        }
        const char *thrown = agent_caught(jni, self->arena);
        if (thrown)
            return hp_refuse("the patch's class %s cannot be defined: %s",
                             hp_java_dotted(self->arena, edit->from.class_name), thrown);
    }
    return NULL;
}

static hp_error *rewrite(visit *self, const hp_ledger *ledger, hp_bytes *file) {
    const hp_loader loader = {self->result.description, {find_file, self}, admit, knows, self};
    hp_class base;
    if (self->redefined)
        HP_TRY(agent_keep_parameter_names(self->jni, self->arena, self->redefined, file));
    HP_TRY(hp_class_read(self->arena, *file, &base));
    return hp_compose(ledger, &loader, &base, &self->result.outcomes, file);
}

static hp_error *obstruct_all(visit *self, const hp_ledger *ledger, const char *reason) {
    self->result.outcomes.count = 0;
    HP_EACH (patch, &ledger->patches)
        if (hp_patch_covers(patch, self->result.name))
            HP_PUSH(self->arena, &self->result.outcomes,
                    (hp_copy_outcome){patch->serial, HP_COPY_OBSTRUCTED,
                                      hp_format(self->arena, "%s", reason)});
    return NULL;
}

static bool offer(hp_bytes file, jint *new_size, unsigned char **new_bytes) {
    if (JVMTI(Allocate, (jlong)file.size, new_bytes))
        return false;
    memcpy(*new_bytes, file.bytes, file.size);
    *new_size = (jint)file.size;
    return true;
}

static void patch_class(visit *self, const agent_ledger *ledger, hp_bytes given, jint *new_size,
                        unsigned char **new_bytes) {
    const hp_ledger *patches = ledger ? &ledger->contents : &(hp_ledger){0};
    hp_bytes file =
        self->is_checked || !self->redefined
            ? agent_latest_file(self->jni, self->arena, &self->result, self->redefined, given)
            : given;
    self->result.description =
        agent_describe_loader(self->jni, self->arena, self->result.loader, self->domain);
    hp_error *error = rewrite(self, patches, &file);
    if (!error && file.bytes != given.bytes && !offer(file, new_size, new_bytes))
        error = hp_out_of_memory();
    if (error)
        hp_ignore(obstruct_all(self, patches, error->message));
    hotpatch_error_free(error);
}

/* What our own redefinition makes of a class is recorded only once the JVM has taken it. */
static hp_error *note_redefined(const visit *self) {
    JNIEnv *jni = self->jni;
    agent_redefined one = {(*jni)->NewGlobalRef(jni, self->redefined), self->result};
    one.result.loader = (*jni)->NewGlobalRef(jni, self->result.loader);
    one.result.name = hp_format(self->arena, "%s", self->result.name);
    HP_PUSH(self->arena, &own_job->classes, one);
    return NULL;
}

static void patch_for_others(visit *self, hp_bytes file, jint *new_size,
                             unsigned char **new_bytes) {
    agent_ledger *ledger = agent_ledger_in_force();
    bool is_covered = false;
    if (self->redefined)
        agent_note_foreign_file(self->jni, &self->result, self->redefined, file);
    for (size_t i = 0; ledger && i < ledger->contents.patches.count; i++)
        is_covered =
            is_covered || hp_patch_covers(&ledger->contents.patches.items[i], self->result.name);
    if (is_covered) {
        patch_class(self, ledger, file, new_size, new_bytes);
        agent_record(self->jni, &self->result);
    }
    agent_ledger_release(ledger);
}

/* When HotSpot loads some class during a redefinition, it calls the hook with that class's name
 * but the redefined one's jclass. This tells the two calls apart. */
static bool is_that_class(const visit *self, jclass class) {
    return class && strcmp(agent_name_of(self->arena, class), self->result.name) == 0 &&
           (*self->jni)->IsSameObject(self->jni, self->result.loader, agent_loader_of(class));
}

/* A loader may define a class without naming it. */
static const char *name_in(hp_arena *arena, hp_bytes file) {
    hp_class class;
    return hp_succeeded(hp_class_read(arena, file, &class)) ? class.name : "";
}

static void JNICALL on_class_file(jvmtiEnv *jvmti, JNIEnv *jni, jclass class, jobject loader,
                                  const char *name, jobject domain, jint size,
                                  const unsigned char *bytes, jint *new_size,
                                  unsigned char **new_bytes) {
    (void)jvmti;
    HP_SCRATCH(scratch);
    hp_bytes file = {bytes, (size_t)size};
    bool is_own_thread = jni == __atomic_load_n(&own_thread, __ATOMIC_RELAXED);
    agent_redefinition *job = is_own_thread ? own_job : NULL;
    if (!is_own_thread)
        __atomic_store_n(&others_have_loaded, true, __ATOMIC_RELAXED);
    name = name ? name : name_in(&scratch, file);
    /* A version that no JVM takes means that an earlier hotpatch agent is only reading the class.
     */
    if ((!job && !agent_may_concern(name, strlen(name))) ||
        hp_java_number(file, VERSION_OFFSET, 2) < HP_CLASS_VERSION_OLDEST ||
        (*jni)->EnsureLocalCapacity(jni, LOCAL_REFERENCES) != 0)
        return;
    visit self = {jni, &scratch, .domain = domain, .result = {loader, .name = name}};
    self.redefined = is_that_class(&self, class) ? class : NULL;
    if (!job || !self.redefined) {
        patch_for_others(&self, file, new_size, new_bytes);
    } else if (job->spoiled && (*jni)->IsSameObject(jni, job->spoiled, class)) {
        /* An invalid class version makes the JVM give up before it has changed anything. */
        file = agent_latest_file(jni, &scratch, &self.result, class, file);
        hp_put(&job->seen, file.bytes, file.size);
        if (offer(file, new_size, new_bytes))
            memcpy(*new_bytes + VERSION_OFFSET, "\0\1", 2);
    } else {
        self.arena = job->arena;
        self.is_checked = true;
        patch_class(&self, job->ledger, file, new_size, new_bytes);
        hp_ignore(note_redefined(&self));
    }
}

/* A class that had passed the hook when a patch arrived, and was not yet among the loaded ones,
 * gets here unpatched. Redefining it now could deadlock, so it is noted for `status` and the
 * service. */
static void JNICALL on_class_prepared(jvmtiEnv *jvmti, JNIEnv *jni, jthread thread, jclass class) {
    (void)jvmti, (void)thread;
    HP_SCRATCH(scratch);
    char *signature = NULL;
    if (JVMTI(GetClassSignature, class, &signature, NULL))
        return;
    if (agent_may_concern(signature + 1, strlen(signature) - 2) &&
        (jni != __atomic_load_n(&own_thread, __ATOMIC_RELAXED) || !own_job))
        agent_note_missed(jni, class, agent_name_of(&scratch, class));
    JVMTI(Deallocate, (unsigned char *)signature);
}

jvmtiError agent_prepare_hook(void) {
    const jvmtiCapabilities needed = {.can_retransform_classes = 1};
    const jvmtiEventCallbacks callbacks = {.ClassFileLoadHook = on_class_file,
                                           .ClassPrepare = on_class_prepared};
    jvmtiError error = JVMTI(AddCapabilities, &needed);
    return error ? error : JVMTI(SetEventCallbacks, &callbacks, sizeof callbacks);
}

static void set_events(jvmtiEventMode mode) {
    JVMTI(SetEventNotificationMode, mode, JVMTI_EVENT_CLASS_FILE_LOAD_HOOK, NULL);
    JVMTI(SetEventNotificationMode, mode, JVMTI_EVENT_CLASS_PREPARE, NULL);
}

void agent_begin_connection(JNIEnv *jni) {
    __atomic_store_n(&own_thread, jni, __ATOMIC_RELAXED);
    __atomic_store_n(&others_have_loaded, false, __ATOMIC_RELAXED);
    set_events(JVMTI_ENABLE);
}

void agent_end_connection(void) {
    set_events(agent_is_idle() ? JVMTI_DISABLE : JVMTI_ENABLE);
    __atomic_store_n(&own_thread, NULL, __ATOMIC_RELAXED);
}

bool agent_others_have_loaded(void) {
    return __atomic_load_n(&others_have_loaded, __ATOMIC_RELAXED);
}

jvmtiError agent_retransform(agent_redefinition *job, const jclass *classes, size_t count) {
    job->seen.arena = job->arena;
    own_job = job;
    jvmtiError error = count ? JVMTI(RetransformClasses, (jint)count, classes) : JVMTI_ERROR_NONE;
    own_job = NULL;
    return job->seen.size ? JVMTI_ERROR_NONE : error;
}
