/* Where an installed patch could not be applied: a small file in the store for each process and
 * patch. A note has `message`, `tries`, and unless the daemon has given up `retryAt`, as from
 * exposure_now_ms. With `overridesRevert` it stands for an attempt that an operator asked for. */
#pragma once

#include "daemon/store.h"

/* NULL if there is none. */
json_t *failures_read(const store *patches, const json_t *entry, pid_t pid);
void failures_write(const store *patches, const json_t *entry, pid_t pid, const json_t *note);
void failures_forget(const store *patches, const json_t *entry, pid_t pid);
/* Drops the notes of processes and patches that are gone, and adds to `due` the processes whose
 * retry is. Returns whether any retry is still to come. */
bool failures_review(const store *patches, const json_t *entries, json_t *due);
