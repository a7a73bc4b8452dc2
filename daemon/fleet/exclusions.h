/* The programs that installed patches and `all` leave alone: the file `exclude` of the
 * configuration. In memory it is an array of patterns, and NULL stands for an empty one. */
#pragma once

#include "daemon/call.h"

#define EXCLUDED "its program is on the service's exclude list"

/* A file that is missing excludes nothing. One that cannot be read whole is an error. */
json_t *exclusions_read(json_t **patterns);
/* It may ask a file system, so it belongs in a search_look. */
bool exclusions_match(const json_t *patterns, pid_t pid);
/* Has a batch skip the process if it is excluded. Returns the finding, which may be NULL. */
json_t *exclusions_mark(const json_t *patterns, pid_t pid, json_t *finding);
