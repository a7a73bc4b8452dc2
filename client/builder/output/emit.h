/* A patch file while it is being written. */
#pragma once

#include "client/builder/compare/diff.h"
#include "client/builder/output/table.h"

/* Writes the atoms that the comparison has chosen. */
hp_error *hp_emit_patch(hp_diff *diff, const hp_patch_metadata *metadata, hp_buffer *patch);

typedef struct {
    hp_diff *diff;
    const char *module;
    hp_writer writer;
    hp_table table;
    uint32_t frames, constructors; /* sections, once they are needed */
} hp_emitter;

/* hp_emit_patch in two steps, for a caller that learns the metadata in between. */
hp_error *hp_emit_code(hp_diff *diff, const char *module, hp_emitter *out);
hp_error *hp_finish_patch(hp_emitter *out, const hp_patch_metadata *metadata, hp_buffer *patch);

/* What a carried atom's relocation refers to in the patch. `is_far` tells that it is left to the
 * dynamic linker's rules, and may lie anywhere. */
hp_error *hp_bind_edge(hp_emitter *out, const hp_edge *edge, hp_pointer *to, bool *is_far);

hp_error *hp_add_entries(hp_emitter *out, const hp_atom *function);
/* A static program has the functions through which its unwinder finds tables. The engine needs
 * their names, which the target may be stripped of. */
hp_error *hp_describe_lookups(hp_emitter *out);
hp_error *hp_wait_for_removed(hp_emitter *out);
