/* Notes of when a change is to be reverted, as docs/formats.md describes them. A note is for one
 * process and its later forks, or with the process ID 0 for an installed patch. Its file's name
 * begins with the deadline, so the daemon's main process need not read it.
 *
 * Deadlines are milliseconds since 1970. A note whose deadline is 0 says that the change stays. */
#pragma once

#include "daemon/store/store.h"

int64_t deadlines_now(void);
/* The earliest deadline that is later than `after`, or 0. */
int64_t deadlines_next(const char *store_path, int64_t after);

/* The note needs `expiresAt`, `pid`, `madeAt` and `hash`. */
json_t *deadlines_write(const store *patches, json_t *note);
/* An array of the notes for this patch, or with NULL for all. Each has the name of its `file`, and
 * a damaged one only that and `expiresAt`. */
json_t *deadlines_list(const store *patches, const char *hash);
json_t *deadlines_remove(const store *patches, const json_t *note);

/* When an installed patch is to be uninstalled, or 0. */
int64_t deadlines_of_entry(const store *patches, const json_t *entry);
/* It needs the store's lock. With 0 the patch stays installed. */
json_t *deadlines_set_for_entry(const store *patches, const json_t *entry, int64_t deadline);
