/* Gathers what a patch says of its own making. Nothing here may depend on the time, the host or a
 * directory, or else the same input would give other bytes. */
#pragma once

#include "base/provenance.h"
#include "elf/image.h"

/* Names the tool, and the author unless `author` is set already. */
void origin_begin(hp_arena *arena, hp_provenance *origin);
hp_error *origin_add_file(hp_arena *arena, const char *name, const hp_buffer *contents,
                          hp_provenance *origin);
hp_error *origin_add_compilers(const hp_image *image, hp_provenance *origin);
