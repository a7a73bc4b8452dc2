/* A bundle is one file with a patch for each of several modules. docs/formats.md describes it.
 * A plain patch file reads as a bundle of one. */
#pragma once

#include "base/buffer.h"
#include "patch/request/edit.h"

/* All have the bundle's name and hash. One that exports a name comes before those that use it. */
typedef HP_VECTOR(hp_request) hp_bundle;

hp_error *hp_bundle_read(hp_arena *arena, const char *name, const void *bytes, size_t size,
                         hp_bundle *bundle);
/* Appends a bundle of these patch files to `file`. */
void hp_bundle_write(const hp_buffer *patches, size_t count, hp_buffer *file);
/* Whether the patch leaves this symbol to be found by its name. */
bool hp_is_wanted_by_name(const hp_object_symbol *symbol);
