/* The folder keys/ of the configuration. */
#pragma once

#include "daemon/trust/ssh.h"

const char *keys_directory(hp_arena *arena);
/* True if the folder has any visible entry, or cannot be read: a mistake must not turn checks off.
 */
bool keys_are_configured(void);
/* Gives the name of the file that has this key, or refuses. */
hp_error *keys_find(hp_arena *arena, const ssh_key *wanted, const char **file);
