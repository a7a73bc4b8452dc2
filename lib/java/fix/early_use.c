#include "java/fix/work.h"

#include <string.h>

typedef struct {
    const hp_fixing *work;
    HP_VECTOR(const hp_class_member *)
    reached; /* the method, and the private ones that lead to it */
    bool runs_at_start, runs_later;
} caller_search;

/* Whether only code of its own nest can call the method. */
static bool is_internal(const hp_class_member *method) {
    return method->flags & HP_JAVA_PRIVATE ||
           (method->flags & HP_JAVA_SYNTHETIC && !(method->flags & HP_JAVA_BRIDGE)) ||
           (*method->id.name == '<' && hp_is_numbered_class(method->id.class_name));
}

static hp_error *add_caller(caller_search *self, const hp_class_member *caller) {
    if (strcmp(caller->id.name, "<clinit>") == 0) {
        self->runs_at_start = true;
        return NULL;
    }
    self->runs_later = self->runs_later || !is_internal(caller);
    HP_EACH (known, &self->reached)
        if (*known == caller)
            return NULL;
    if (!self->runs_later)
        HP_PUSH(self->work->arena, &self->reached, caller);
    return NULL;
}

static hp_error *add_callers_in(caller_search *self, const hp_class *class,
                                const hp_class_member *method, bool *is_called) {
    HP_SCRATCH(scratch);
    hp_class copy;
    HP_TRY(hp_class_read(&scratch, class->file, &copy));
    HP_EACH (caller, &class->methods) {
        hp_java_references uses = {0};
        HP_TRY(hp_method_uses(&copy, caller, &uses));
        HP_EACH (use, &uses) {
            if (caller == method || hp_compare_members(&use->member, &method->id) != 0)
                continue;
            *is_called = true;
            if (use->is_handle)
                self->runs_later = true;
            else
                HP_TRY(add_caller(self, caller));
        }
    }
    return NULL;
}

hp_error *hp_find_early_use(const hp_fixing *work, const hp_class_member *method,
                            hp_early_use *use) {
    caller_search self = {work, .runs_later = !is_internal(method)};
    HP_PUSH(work->arena, &self.reached, method);
    for (size_t i = 0; i < self.reached.count; i++) {
        bool is_called = false;
        HP_EACH (class, &work->classes)
            if (hp_same_nest(class->new.name, method->id.class_name))
                HP_TRY(add_callers_in(&self, &class->new, self.reached.items[i], &is_called));
        /* A method that no code calls is there for reflection, as readObject is. */
        self.runs_later = self.runs_later || !is_called;
    }
    *use = !self.runs_at_start ? HP_NOT_AT_START
           : self.runs_later   ? HP_ALSO_AT_START
                               : HP_ONLY_AT_START;
    return NULL;
}
