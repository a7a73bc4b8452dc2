/* What a class becomes under the patches of a ledger. The agent calls this for each class that a
 * patch names, whenever the JVM loads or redefines it. */
#pragma once

#include "java/classfile/editor.h"
#include "java/classfile/hierarchy.h"
#include "java/patch/patch.h"

/* The class loader, as far as a patch needs it. */
typedef struct {
    const char *description;
    /* Reads class files as the loader has them on disk. It loads no class, because a class that is
     * being defined cannot have subclasses loaded. */
    hp_class_finder files;
    /* Makes the loader ready for a patch that fits the class: checks it, and defines its classes.
     */
    hp_error *(*admit)(void *context, const hp_java_patch *patch);
    /* Whether the patch has been checked against the classes that the loader runs. */
    bool (*knows)(void *context, const hp_java_patch *patch);
    void *context;
} hp_loader;

typedef struct {
    uint32_t serial;
    hp_copy_state state;
    const char *detail; /* the methods that were changed, one a line; or else the reason */
} hp_copy_outcome;

typedef HP_VECTOR(hp_copy_outcome) hp_copy_outcomes;

/* Replaced methods go in first, and `set` and `redirect` on top of them. A patch that cannot be
 * applied whole leaves no trace but its outcome. */
hp_error *hp_compose(const hp_ledger *ledger, const hp_loader *loader, const hp_class *base,
                     hp_copy_outcomes *outcomes, hp_bytes *file);

/* Adds the methods that a place names. A bridge method, which javac generates, needs its exact
 * descriptor. If there is none, the refusal lists what the class has. */
typedef HP_VECTOR(const hp_class_member *) hp_method_list;
hp_error *hp_find_methods(const hp_class *class, const hp_java_member *typed,
                          hp_method_list *found);
hp_error *hp_ambiguous_method(hp_arena *arena, const hp_java_member *typed,
                              const hp_method_list *found);
/* Refuses a method whose calls would not run a new body. */
hp_error *hp_check_changeable(const hp_class *class, const hp_class_member *method);

/* Whether the method looks like another agent's work on the one in `original`, which may be NULL.
 * An agent adds calls to a method, and keeps those that it had. */
bool hp_is_instrumented(const hp_class *class, const hp_class_member *method,
                        const hp_class *original);

/* The rest of `value` if it begins with this word, or NULL. */
const char *hp_after_word(const char *value, const char *word);
