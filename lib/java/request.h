/* Java patches as they are asked for: class files, jars, and pairs of methods. */
#pragma once

#include "java/ledger.h"

bool hp_is_java_patch(const void *bytes, size_t size);
hp_error *hp_java_patch_from_file(hp_arena *arena, const char *name, hp_bytes file,
                                  hp_java_patch *patch);

/* Whether any site or value names a Java method. */
bool hp_has_java_edits(const hotpatch_edit *edits, size_t count);
/* The descriptors stay as they were typed, and the hash unset, until a JVM has resolved them. */
hp_error *hp_java_patch_from_edits(hp_arena *arena, const char *name, const hotpatch_edit *edits,
                                   size_t count, hp_java_patch *patch);
