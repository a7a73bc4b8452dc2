/* What dpkg's files say about a replaced module, in the tree that the module comes from. */
#pragma once

#include "daemon/upgrade/survey.h"

/* Adds `package`, `newVersion` and `version` to `fields`, as far as they are known. `cache` is an
 * object that starts empty, and serves all processes. */
void dpkg_describe(json_t *cache, const survey *found, const replaced_module *module,
                   json_t *fields);
