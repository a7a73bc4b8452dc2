#include "daemon/trust/trust.h"

#include "daemon/log.h"
#include "daemon/trust/keys.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <sha2.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>

#define ONLY_SIGNED "the keys in %s admit only signed patches"

hp_error *trust_check(hp_arena *arena, const void *patch, size_t size, const char *signature,
                      const char **signer) {
    ssh_signature parsed;
    const char *file = NULL;
    *signer = NULL;
    if (!keys_are_configured())
        return NULL;
    if (!signature)
        return hp_refuse("it is not signed, and " ONLY_SIGNED "\nSign it with `ssh-keygen -Y sign "
                         "-n " SSH_NAMESPACE " -f KEY PATCH`, and keep PATCH.sig beside it.",
                         keys_directory(arena));
    HP_TRY(ssh_read_signature(arena, signature, &parsed));
    HP_TRY(keys_find(arena, &parsed.signer, &file));
    HP_TRY(ssh_verify(&parsed, patch, size));
    *signer = hp_format(arena, "%s (%s)", file, ssh_fingerprint(arena, &parsed.signer));
    return NULL;
}

static hp_error *admit_patch(hp_arena *arena, const call *request, const char *encoded) {
    char hash[SHA256_DIGEST_STRING_LENGTH];
    const char *signer = NULL;
    size_t size = 0;
    void *patch = proto_decode_bytes(encoded, &size);
    if (!patch)
        return hp_refuse("the patch is not in base64");
    HP_TRY(hp_defer(arena, free, patch));
    HP_TRY(trust_check(arena, patch, size, call_string(request->parameters, "signature"), &signer));
    if (signer)
        log_message(LOG_INFO, "%s: the patch %s is signed by %s", request->method,
                    SHA256Data(patch, size, hash), signer);
    return NULL;
}

/* It goes by the parameters, so that a new method that takes a patch or edits is covered too. */
hp_error *trust_admit(const call *request) {
    HP_SCRATCH(scratch);
    const char *patch = call_string(request->parameters, "patch");
    const char *signature = call_string(request->parameters, "signature");
    bool has_edits = json_is_array(json_object_get(request->parameters, "edits"));
    bool is_upgrade = strcmp(request->method, "Upgrade") == 0;
    /* In a string, a byte that is not UTF-8 takes four. */
    if (signature && strlen(signature) > 4 * PROTO_MAX_SIGNATURE)
        return hp_refuse("its signature is too long to be one");
    if (!(patch || has_edits || is_upgrade) || !keys_are_configured())
        return NULL;
    if (is_upgrade)
        return hp_refuse("nobody has signed the patch that an upgrade would make, and " ONLY_SIGNED
                         "\nMake it with `hotpatch-build --target OLD --new NEW`, and sign and "
                         "install that.",
                         keys_directory(&scratch));
    if (has_edits)
        return hp_refuse("edits are not signed, and " ONLY_SIGNED "\nOn a host without keys, "
                         "write them to a file with --output. Sign that, and apply it.",
                         keys_directory(&scratch));
    return admit_patch(&scratch, request, patch);
}

void trust_mention_unchecked(const call *request, json_t *reply) {
    HP_SCRATCH(scratch);
    bool is_taken = !json_object_get(reply, "error") ||
                    json_object_get(json_object_get(reply, "parameters"), "results");
    if (reply && is_taken && call_string(request->parameters, "signature") &&
        !keys_are_configured())
        call_add_notice(reply, proto_string(hp_format(
                                   &scratch, "its signature was not checked: there is no key in %s",
                                   keys_directory(&scratch))));
}
