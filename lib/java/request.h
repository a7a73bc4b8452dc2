/* Java patches as they are asked for: class files, jars, and pairs of methods. */
#pragma once

#include "java/ledger.h"

bool hp_is_java_patch(const void *bytes, size_t size);
hp_error *hp_java_patch_from_file(hp_arena *arena, const char *name, hp_bytes file,
                                  hp_java_patch *patch);

/* Whether any place in them is a Java method. */
bool hp_has_java_edits(const hotpatch_edit *edits, size_t count);
/* Descriptors are still as they were typed, and there is no hash yet. */
hp_error *hp_java_patch_from_edits(hp_arena *arena, const char *name, const hotpatch_edit *edits,
                                   size_t count, hp_java_patch *patch);
