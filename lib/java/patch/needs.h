/* What a patch's code needs of the program. The JVM looks for a class or a member only when the
 * code first runs, and would throw then. */
#pragma once

#include "java/classfile/hierarchy.h"
#include "java/patch/patch.h"

/* What the edit's code uses, and the class that it is pinned to did not. It is sorted. */
hp_error *hp_edit_needs(hp_arena *arena, const hp_java_edit *edit, hp_java_references *needs);

/* Checks a patch against a loader's class files, for a class that is being loaded: the others that
 * it is pinned to must be of the same version, and all that it needs must be there. */
hp_error *hp_check_needs(hp_arena *arena, const hp_java_patch *patch, const hp_class_finder *files);
