/* The installed patches: a file for each, whose first line is JSON and whose rest is the patch.
 * docs/formats.md describes it. An entry is that line as an object, with the name of its `file`.
 * A function that returns JSON returns NULL, or an error reply. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define STORE_DEFAULT "/var/lib/hotpatch"

typedef struct {
    const char *path;
    int directory; /* -1 if there is none yet */
} store;

/* Reads no file, so the daemon itself may ask. */
bool store_has_patches(const char *path);

json_t *store_open(const char *path, bool create, store *opened);
/* Keeps other installs and uninstalls out, until store_unlock or the last worker's exit. */
json_t *store_lock(const store *self, uint64_t patience_ms);
void store_unlock(const store *self);

/* Oldest first. An entry has `leaving` while it is being uninstalled. One that cannot be read has
 * only `file`, `leaving` and its `problem`. */
json_t *store_list(const store *self, json_t **entries);
/* The entry of this name, or NULL. */
json_t *store_find(const json_t *entries, const char *name, bool leaving);
/* The patch, checked against its hash. The caller frees it. */
json_t *store_read(const store *self, const json_t *entry, void **patch, size_t *size);

json_t *store_write(const store *self, json_t *entry, const void *patch, size_t size);
/* No worker applies the patch once this has returned. */
json_t *store_retire(const store *self, json_t *entry);
json_t *store_remove(const store *self, const json_t *entry);

/* Waits for the sole right to apply this patch to this process, which lasts as long as the
 * descriptor. -1 if the patch is not installed any more. */
int store_claim(const store *self, const json_t *entry, pid_t pid);
bool store_claim_holds(const store *self, const json_t *entry, int claim);

/* Whole or not at all. With `is_durable`, also after a power cut. False with errno. */
bool store_put_file(int directory, const char *name, const json_t *line, const void *rest,
                    size_t size, bool is_durable);
