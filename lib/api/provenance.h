#pragma once

#include "base/provenance.h"

/* What a file that hotpatch_inspect accepts says of its making. It may point into the file. */
hp_error *hp_provenance_of(hp_arena *arena, const void *file, size_t size, hp_provenance *found);
/* The name of the architecture that such a file is for; NULL for a patch that holds no machine
 * code.
 */
const char *hp_architecture_of(const void *file, size_t size);
/* Refuses it if that is not ours. */
hp_error *hp_check_architecture(const void *file, size_t size);
