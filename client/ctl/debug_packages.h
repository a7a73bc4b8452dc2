/* The --debug-file of `upgrade`, which also takes debug packages and directories. */
#pragma once

#include "client/ctl/command.h"

/* Unpacks all packages into one directory, and opens that and the other paths. Returns an exit
 * code, as command_parse does. */
int debug_packages_open(command *parsed, const json_t *paths);
void debug_packages_remove(command *parsed);
