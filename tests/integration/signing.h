/* Keys and signatures, made by OpenSSH's own tool. */
#pragma once

#include "tests/support/support.h"

/* Makes the key pair ./NAME and ./NAME.pub. */
static inline void make_key(const char *name) {
    shell(0, "ssh-keygen -q -t ed25519 -N '' -C 'a comment' -f %s", name);
}

/* The same, and has every daemon of the test trust it. */
static inline void make_trusted_key(const char *name) {
    make_key(name);
    shell(0, "install -Dm644 -t config/keys %s.pub", name);
}

static inline void sign(const char *key, const char *file) {
    shell(0, "ssh-keygen -q -Y sign -n hotpatch -f %s <%s >%s.sig", key, file, file);
}
