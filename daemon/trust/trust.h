/* With trusted keys, only signed bytes reach the library. docs/trust.md says what that achieves.
 *
 * There are two ways in: a call, which trust_admit checks, and the store, whose reader calls
 * trust_check. Without keys both accept everything. */
#pragma once

#include "base/arena.h"
#include "daemon/call.h"

/* `signature` may be NULL. `signer` gets the key's file and fingerprint, or NULL without keys. */
hp_error *trust_check(hp_arena *arena, const void *patch, size_t size, const char *signature,
                      const char **signer);
/* Refuses a call that brings code or edits which no trusted key has signed. */
hp_error *trust_admit(const call *request);
/* Whoever sends a signature may believe that it is checked, so the reply says if it was not. */
void trust_mention_unchecked(const call *request, json_t *reply);
