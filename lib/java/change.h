/* Applying, reverting and listing Java patches. The JVM makes each change atomically, at a safe
 * point of its own. */
#pragma once

#include "java/classes.h"

hp_error *hp_java_apply(hp_jvm *jvm, hp_java_patch *patch, hotpatch_report *report);
/* NULL reverts all. */
hp_error *hp_java_revert(hp_jvm *jvm, const char *name, hotpatch_report *report);
hp_error *hp_java_list(hp_jvm *jvm, const hotpatch_patch **patches);

/* Describes the patch by itself, so `state` and `differences` stay NULL. */
hp_error *hp_java_describe(hp_arena *arena, const hp_java_patch *patch,
                           hotpatch_patch *description);
