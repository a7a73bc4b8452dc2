/* <hotpatch/patch.h> and <hotpatch/shadow.h>, for the compilers that hotpatch-build runs. */
#pragma once

#include "base/arena.h"

/* Writes them below this directory, which can then go on the include path. */
hp_error *headers_provide(const char *directory);
/* Puts the directory on the include path of this process's children. It goes through the
 * environment, so that their flags stay as they are. */
hp_error *headers_expose(const char *directory);
