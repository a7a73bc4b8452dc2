/* Why the last round of expiry could not take a change off a process, for `status` to tell. In
 * memory that is an object with a cause for each patch and process. */
#pragma once

#include "daemon/store/store.h"

/* Adds the failures among the interface's Results. `verb` is the command that would do it by hand.
 */
void overdue_add(json_t *causes, const char *hash, const json_t *results, const char *verb);
/* Takes the place of the round before. */
void overdue_write(const store *patches, json_t *causes);
/* NULL if there are none. */
json_t *overdue_read(const store *patches);
/* NULL if there is none. */
const char *overdue_cause(const json_t *causes, const char *hash, pid_t pid);
