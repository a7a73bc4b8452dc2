/* A signature or a public key: as text, and as the bytes within a signature's armour. */
#include "daemon/trust/ssh.h"
#include "proto/text.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    HP_SCRATCH(arena);
    ssh_signature signature;
    json_t *encoded = proto_encode_bytes(bytes, size);
    const char *text = hp_format(&arena, "%.*s", (int)size, (const char *)bytes);
    const char *armoured =
        hp_format(&arena, "-----BEGIN SSH SIGNATURE-----%s-----END SSH SIGNATURE-----",
                  json_string_value(encoded));
    json_decref(encoded);
    if (ssh_read_key(&arena, text, &signature.signer))
        REQUIRE(*ssh_fingerprint(&arena, &signature.signer));
    hp_ignore(ssh_read_signature(&arena, text, &signature));
    if (hp_succeeded(ssh_read_signature(&arena, armoured, &signature)))
        hp_ignore(ssh_verify(&signature, bytes, size));
    return 0;
}
