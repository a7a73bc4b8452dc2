/* Patches for another architecture than the host's. Each has a hotpatch-build of its own, which is
 * the same source with that back end. */
#pragma once

#include "client/builder/builder.h"

/* Becomes that program if the target calls for one. `argv` is our own. */
hp_error *cross_hand_over(const builder *run, char **argv);
