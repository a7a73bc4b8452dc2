/* Notes on where an installed patch could not be applied: a small JSON file in the store for each
 * process and patch. A note has these fields:
 *
 *   message, tries    why the last try failed, and how many there were
 *   retryAt           when to try again, as from failures_now_ms; absent once the daemon gives up
 *   overridesRevert   an operator asked for the patch again after it had been reverted */
#pragma once

#include "daemon/store/store.h"

/* Milliseconds since boot. */
int64_t failures_now_ms(void);

/* NULL if there is no note. */
json_t *failures_read(const store *patches, const json_t *entry, pid_t pid);
void failures_write(const store *patches, const json_t *entry, pid_t pid, const json_t *note);
void failures_forget(const store *patches, const json_t *entry, pid_t pid);
/* Deletes the notes of processes and patches that are gone. Appends to `due`, unless it is NULL,
 * the ID of each process whose retry is due. Returns whether any retry is pending. */
bool failures_review(const store *patches, const json_t *entries, json_t *due);
