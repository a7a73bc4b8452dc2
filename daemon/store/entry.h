/* The file of one installed patch, as docs/formats.md describes it: a header of one line of JSON, a
 * line with the header's SHA-256, and the patch, whose SHA-256 is in the header. Version 1 lacks
 * the second line. */
#pragma once

#include "daemon/store/store.h"

enum {
    ENTRY_VERSION = 2
};

/* Whoever can write to the store runs code in every process that the daemon can reach. So its
 * directory and files must belong to our user, and be writable by nobody else. */
bool entry_is_ours_alone(int fd);

/* Reads and checks the header, and the patch too unless `patch` is NULL. Returns NULL, or what is
 * wrong; then it sets neither. */
const char *entry_read(int directory, const char *file, json_t **header, store_patch *patch);
/* Replaces the file whole or not at all, even across a power cut. False with errno. */
bool entry_write(int directory, const char *file, const json_t *entry, store_patch patch);
/* Whether this is an installed entry that store_migrate would rewrite. */
bool entry_is_outdated(const json_t *entry);

/* For a damaged file: an array of the hashes that its patch may have, from whichever parts remain.
 */
json_t *entry_recover_hashes(int directory, const char *file);
/* The fields of the interface's Installed that an entry, or a result of encode_patch, has. */
json_t *entry_describe(const json_t *entry);
