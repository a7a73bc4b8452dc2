/* The directory of installed patches, with one file for each. entry.h describes such a file.
 *
 * In memory an entry is the file's header as a JSON object, plus the name of its `file`, and
 * `leaving`, which is true while it is being uninstalled. An entry that cannot be used has only
 * those two, and a message in `problem`. */
#pragma once

#include "daemon/call.h"

#define STORE_DEFAULT "/var/lib/hotpatch"

typedef struct {
    const char *path;
    int directory; /* -1 if it does not exist */
} store;

typedef struct {
    void *bytes;
    size_t size;
} store_patch;

typedef enum {
    STORE_INSTALLED,
    STORE_LEAVING,
} store_stage;

/* This only lists the directory, so the daemon's main process may ask. */
bool store_has_patches(const char *path);

/* A directory that does not exist opens as an empty store. */
json_t *store_open(const char *path, store *opened);
/* The same, but it makes the directory if there is none. */
json_t *store_create(const char *path, store *opened);
/* Keeps other installs and uninstalls out, until store_unlock. */
json_t *store_lock(const store *self, uint64_t timeout_ms);
void store_unlock(const store *self);
/* The error reply for errno, as in store_error(self, "write to"). */
json_t *store_error(const store *self, const char *doing);

/* All entries, oldest first. */
json_t *store_list(const store *self, json_t **entries);
/* The entry of the patch with this name, or NULL. */
json_t *store_find(const json_t *entries, const char *name, store_stage stage);
/* Reads the entry's patch, and checks its hash and signature. The caller frees the bytes. */
json_t *store_read(const store *self, const json_t *entry, store_patch *patch);
/* The same check, for a caller that does not need the patch. */
json_t *store_verify(const store *self, const json_t *entry);

/* These need the lock. The first two set the entry's `file`. */
json_t *store_write(const store *self, json_t *entry, store_patch patch);
/* Marks the entry as leaving, which voids the claims on it. */
json_t *store_retire(const store *self, json_t *entry);
json_t *store_remove(const store *self, const json_t *entry);
/* Removes the deadline and the suspensions of a patch that has left the store. */
json_t *store_forget(const store *self, const json_t *entry);
/* Rewrites each sound entry of an older version in the current one. */
json_t *store_migrate(const store *self);
