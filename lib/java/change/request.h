/* Java patches as they are asked for: patch files, class files and jars, and edits of methods. */
#pragma once

#include "commit/backend.h"
#include "java/fix/jar.h"
#include "java/patch/patch.h"

typedef struct {
    hp_java_patch patch;
    /* Classes that came without the ones that they were made against. The patch has no edits until
     * they have been compared with those of a JVM. */
    hp_jar recompiled;
    bool is_pinned; /* it says which classes it is for, so that any JVM can be given it */
    bool is_stored; /* its hash is that of a file, by which a view will look for it */
} hp_java_request;

bool hp_is_java_input(const hp_patch_input *input);
hp_error *hp_java_request_from(hp_arena *arena, const hp_patch_input *input,
                               hp_java_request *request);
