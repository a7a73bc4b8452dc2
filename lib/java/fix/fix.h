/* From recompiled classes and those that they were made against, to the edits of a patch.
 *
 * A JVM can change only the bodies of methods. So what a fix adds to a class goes into a companion
 * class, new classes get names of their own, and the code that uses either is relinked. */
#pragma once

#include "java/classfile/hierarchy.h"
#include "java/fix/jar.h"
#include "java/patch/patch.h"

#define HP_MAX_CHANGED_CLASSES 1000

typedef struct {
    hp_java_edits edits;
    hp_strings changed, added; /* members and classes, as people write them */
    hp_strings notes;          /* what differs and is not carried, but does not stop the fix */
} hp_fix;

/* `old` finds a class as it runs, and need not know any but the recompiled ones, their nestmates
 * and their supertypes. A refusal names every obstacle. */
hp_error *hp_make_fix(hp_arena *arena, const hp_jar_view *recompiled, const hp_class_finder *old,
                      hp_fix *fix);

/* Makes edits that add these classes, under names of their own. `suffix` is what those end in. */
hp_error *hp_add_classes(hp_arena *arena, const hp_jar_view *classes, hp_java_edits *edits,
                         const char **suffix);
