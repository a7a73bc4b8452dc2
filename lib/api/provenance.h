#pragma once

#include "base/provenance.h"

/* What a file that hotpatch_inspect accepts says of its making. It may point into the file. */
hp_error *hp_provenance_of(hp_arena *arena, const void *file, size_t size, hp_provenance *found);
