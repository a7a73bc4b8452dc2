/* Who built a patch, from what, and with what. Nothing acts on it; docs/formats.md has its form. */
#pragma once

#include "base/buffer.h"

#define HP_PROVENANCE_SECTION ".hotpatch.provenance"

typedef struct {
    const char *author, *tool; /* or NULL */
    hp_strings sources, compilers;
} hp_provenance;

void hp_provenance_write(const hp_provenance *provenance, hp_buffer *to);
/* Adds what the bytes say. It passes over what it does not know. */
hp_error *hp_provenance_read(hp_arena *arena, const void *bytes, size_t size, hp_provenance *to);
/* Adds each text that is not empty of a series in which a zero ends each, as in `.comment`. */
hp_error *hp_split_texts(hp_arena *arena, const void *bytes, size_t size, hp_strings *texts);
/* Sorts the two lists, and drops what they repeat. */
void hp_provenance_tidy(hp_provenance *provenance);
