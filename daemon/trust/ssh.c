#include "daemon/trust/ssh.h"

#include "base/buffer.h"
#include "proto/text.h"

#include <dlfcn.h>
#include <endian.h>
#include <nettle/base64.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha2.h>
#include <stdlib.h>
#include <string.h>

#define KEY_TYPE "ssh-ed25519"
#define MAGIC "SSHSIG"
#define FIRST_LINE "-----BEGIN SSH SIGNATURE-----"
#define LAST_LINE "-----END SSH SIGNATURE-----"
#define BLANKS " \t\r\n"
#define DAMAGED "its signature is cut short, or damaged"

enum {
    VERSION = 1
};

/* A field, or what is left to read. `bytes` is NULL once a read has gone past the end. */
typedef struct {
    const uint8_t *bytes;
    size_t size;
} span;

static span take(span *from, size_t size) {
    span taken = from->bytes && size <= from->size ? (span){from->bytes, size} : (span){0};
    *from = taken.bytes ? (span){from->bytes + size, from->size - size} : taken;
    return taken;
}

static uint32_t take_number(span *from) {
    uint32_t number = 0;
    span taken = take(from, sizeof number);
    if (taken.bytes)
        memcpy(&number, taken.bytes, sizeof number);
    return be32toh(number);
}

static span take_field(span *from) {
    return take(from, take_number(from));
}

static bool says(span field, const char *text) {
    return field.bytes && field.size == strlen(text) && memcmp(field.bytes, text, field.size) == 0;
}

static void put_field(hp_buffer *to, const void *bytes, size_t size) {
    uint32_t length = htobe32((uint32_t)size);
    hp_put(to, &length, sizeof length);
    hp_put(to, bytes, size);
}

static void put_text(hp_buffer *to, const char *text) {
    put_field(to, text, strlen(text));
}

static span decode(hp_arena *arena, const char *text, size_t length) {
    size_t size = 0;
    void *bytes = proto_decode_bytes(hp_format(arena, "%.*s", (int)length, text), &size);
    return bytes && hp_succeeded(hp_defer(arena, free, bytes)) ? (span){bytes, size} : (span){0};
}

/* A key and a signature are both the name of their type, and then their bytes. */
static bool unwrap(span wrapped, uint8_t *bytes, size_t size) {
    bool has_type = says(take_field(&wrapped), KEY_TYPE);
    span value = take_field(&wrapped);
    if (!has_type || !value.bytes || value.size != size || wrapped.size)
        return false;
    memcpy(bytes, value.bytes, size);
    return true;
}

bool ssh_read_key(hp_arena *arena, const char *line, ssh_key *key) {
    size_t length = strcspn(line, BLANKS);
    const char *encoded = line + length + strspn(line + length, BLANKS);
    return says((span){(const uint8_t *)line, length}, KEY_TYPE) &&
           unwrap(decode(arena, encoded, strcspn(encoded, BLANKS)), key->bytes, sizeof key->bytes);
}

static void digest_of(const struct nettle_hash *hash, const void *bytes, size_t size,
                      uint8_t *digest) {
    union {
        struct sha256_ctx sha256;
        struct sha512_ctx sha512;
    } context;
    hash->init(&context);
    hash->update(&context, size, bytes);
    hash->digest(&context, hash->digest_size, digest);
}

const char *ssh_fingerprint(hp_arena *arena, const ssh_key *key) {
    hp_buffer wrapped = {.arena = arena};
    uint8_t digest[SHA256_DIGEST_SIZE];
    char text[BASE64_ENCODE_RAW_LENGTH(SHA256_DIGEST_SIZE) + 1] = "";
    put_text(&wrapped, KEY_TYPE);
    put_field(&wrapped, key->bytes, sizeof key->bytes);
    digest_of(&nettle_sha256, wrapped.bytes, wrapped.size, digest);
    base64_encode_raw(text, sizeof digest, digest);
    return hp_format(arena, "SHA256:%.*s", (int)strcspn(text, "="), text);
}

hp_error *ssh_read_signature(hp_arena *arena, const char *text, ssh_signature *signature) {
    const char *start = strstr(text, FIRST_LINE);
    if (!start)
        return hp_refuse("its signature is not one that `ssh-keygen -Y sign` made");
    start += strlen(FIRST_LINE);
    const char *end = strstr(start, LAST_LINE);
    span rest = end ? decode(arena, start, (size_t)(end - start)) : (span){0};
    bool has_magic = says(take(&rest, strlen(MAGIC)), MAGIC);
    uint32_t version = take_number(&rest);
    span key = take_field(&rest);
    span purpose = take_field(&rest);
    span reserved = take_field(&rest);
    span hash = take_field(&rest);
    span value = take_field(&rest);
    if (!has_magic || version != VERSION || !rest.bytes || rest.size || reserved.size)
        return hp_refuse(DAMAGED);
    if (!unwrap(key, signature->signer.bytes, sizeof signature->signer.bytes))
        return hp_refuse("it is signed with a key that is not of the type " KEY_TYPE);
    if (!says(purpose, SSH_NAMESPACE))
        return hp_refuse("its signature is for \"%.*s\"; sign it with -n " SSH_NAMESPACE,
                         (int)purpose.size, (const char *)purpose.bytes);
    signature->hash = says(hash, nettle_sha256.name) ? &nettle_sha256 : &nettle_sha512;
    return says(hash, signature->hash->name) &&
                   unwrap(value, signature->bytes, sizeof signature->bytes)
               ? NULL
               : hp_refuse(DAMAGED);
}

/* nettle keeps public-key algorithms in a second library, which needs GMP. Linking the two would
 * slow the start of every private daemon, so they are loaded for the first signature. */
static hp_error *load_verifier(__typeof__(ed25519_sha512_verify) **verify) {
    void *library = dlopen(HP_LIBHOGWEED, RTLD_NOW);
    void *function = library ? dlsym(library, "nettle_ed25519_sha512_verify") : NULL;
    if (!function)
        return hp_fail(HOTPATCH_FAILED, "no signature can be checked without libhogweed: %s",
                       dlerror());
    memcpy(verify, &function, sizeof function);
    return NULL;
}

hp_error *ssh_verify(const ssh_signature *signature, const void *file, size_t size) {
    HP_SCRATCH(scratch);
    hp_buffer message = {.arena = &scratch};
    uint8_t digest[SHA512_DIGEST_SIZE];
    __typeof__(ed25519_sha512_verify) *verify = NULL;
    HP_TRY(load_verifier(&verify));
    digest_of(signature->hash, file, size, digest);
    hp_put(&message, MAGIC, strlen(MAGIC));
    put_text(&message, SSH_NAMESPACE);
    put_text(&message, "");
    put_text(&message, signature->hash->name);
    put_field(&message, digest, signature->hash->digest_size);
    HP_TRY(hp_arena_check(&scratch));
    return verify(signature->signer.bytes, message.size, message.bytes, signature->bytes)
               ? NULL
               : hp_refuse("it does not match its signature: it has been changed since it was "
                           "signed, or the signature is that of another file");
}
