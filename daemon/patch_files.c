#include "daemon/patch_files.h"

#include "api/provenance.h"
#include "daemon/edits.h"
#include "daemon/encode.h"
#include "daemon/outcome.h"
#include "daemon/trust/trust.h"
#include "proto/text.h"

#include <stdlib.h>

static json_t *encode_list(const hp_strings *texts) {
    json_t *list = json_array();
    HP_EACH (text, texts)
        json_array_append_new(list, proto_string(*text));
    return list;
}

static hp_error *add_origin(const call *request, const void *patch, size_t size, json_t *fields) {
    HP_SCRATCH(scratch);
    hp_provenance found;
    const char *signer = NULL;
    HP_TRY(hp_provenance_of(&scratch, patch, size, &found));
    HP_TRY(
        trust_check(&scratch, patch, size, call_string(request->parameters, "signature"), &signer));
    const char *architecture = hp_architecture_of(patch, size);
    if (architecture)
        json_object_set_new(fields, "architecture", json_string(architecture));
    if (signer)
        json_object_set_new(fields, "signedBy", proto_string(signer));
    if (found.tool || found.compilers.count)
        json_object_set_new(fields, "provenance",
                            json_pack("{s:o*,s:o*,s:o,s:o}", "author", proto_string(found.author),
                                      "tool", proto_string(found.tool), "sources",
                                      encode_list(&found.sources), "compilers",
                                      encode_list(&found.compilers)));
    return NULL;
}

json_t *inspect_answer(call *request) {
    size_t size = 0;
    void *patch = proto_decode_bytes(call_string(request->parameters, "patch"), &size);
    const hotpatch_patch *contents = NULL;
    if (!patch)
        return call_invalid_parameter("patch");
    hotpatch_error *error = hotpatch_inspect(
        request->handle, call_string(request->parameters, "name"), patch, size, &contents);
    json_t *fields = error ? NULL : encode_patch(contents);
    error = error ? error : add_origin(request, patch, size, fields);
    json_t *reply = error ? outcome_of_failure(request, error)
                          : json_pack("{s:{s:O}}", "parameters", "patch", fields);
    json_decref(fields);
    free(patch);
    return reply;
}

json_t *pack_answer(call *request) {
    void *patch = NULL;
    size_t size = 0;
    edits_verb verb = call_flag(request->parameters, "redirect") ? EDITS_REDIRECT : EDITS_SET;
    hotpatch_error *error = edits_pack(request, verb, request->pid, &patch, &size);
    json_t *reply = error ? outcome_of_failure(request, error)
                          : outcome_with(request, "file", proto_encode_bytes(patch, size));
    free(patch);
    return reply;
}
