/* OpenSSH's public keys, and the signatures that `ssh-keygen -Y sign` writes. Only Ed25519. */
#pragma once

#include "base/arena.h"

#include <nettle/eddsa.h>

/* What `ssh-keygen -n` must be given, so that no signature for another purpose counts. */
#define SSH_NAMESPACE "hotpatch"

typedef struct {
    uint8_t bytes[ED25519_KEY_SIZE];
} ssh_key;

typedef struct {
    ssh_key signer;
    const struct nettle_hash *hash;
    uint8_t bytes[ED25519_SIGNATURE_SIZE];
} ssh_signature;

/* Reads a line of a .pub file. False unless it has an Ed25519 key, with no options before it. */
bool ssh_read_key(hp_arena *arena, const char *line, ssh_key *key);
/* As `ssh-keygen -l` shows it. */
const char *ssh_fingerprint(hp_arena *arena, const ssh_key *key);

hp_error *ssh_read_signature(hp_arena *arena, const char *text, ssh_signature *signature);
/* Refuses unless the signer signed exactly these bytes. It does not ask who that is. */
hp_error *ssh_verify(const ssh_signature *signature, const void *file, size_t size);
