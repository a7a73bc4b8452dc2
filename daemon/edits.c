#include "daemon/edits.h"

#include "base/arena.h"

#include <stdlib.h>
#include <string.h>

static hp_error *read_edits(hp_arena *arena, const call *request, hotpatch_edit **edits,
                            size_t *count) {
    const json_t *given = json_object_get(request->parameters, "edits");
    *count = json_array_size(given);
    HP_NEW(arena, *edits, *count + 1);
    for (size_t i = 0; i < *count; i++) {
        const json_t *one = json_array_get(given, i);
        (*edits)[i] = (hotpatch_edit){call_string(one, "site"), call_string(one, "value"),
                                      call_string(one, "expect")};
    }
    return NULL;
}

hotpatch_error *edits_apply(const call *request, edits_verb verb) {
    HP_SCRATCH(scratch);
    hotpatch_edit *edits = NULL;
    size_t count = 0;
    HP_TRY(read_edits(&scratch, request, &edits, &count));
    return (verb == EDITS_SET ? hotpatch_set : hotpatch_redirect)(
        request->handle, request->pid, call_string(request->parameters, "name"), edits, count);
}

hotpatch_error *edits_pack(const call *request, edits_verb verb, pid_t pid, void **patch,
                           size_t *size) {
    HP_SCRATCH(scratch);
    hotpatch_edit *edits = NULL;
    size_t count = 0;
    const void *packed = NULL;
    HP_TRY(read_edits(&scratch, request, &edits, &count));
    HP_TRY((verb == EDITS_SET ? hotpatch_pack_set : hotpatch_pack_redirect)(
        request->handle, pid, call_string(request->parameters, "name"), edits, count, &packed,
        size));
    if (!(*patch = malloc(*size)))
        return hp_out_of_memory();
    memcpy(*patch, packed, *size);
    return NULL;
}
