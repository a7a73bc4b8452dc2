/* Gives up all that is not needed to compute on open files. */
#pragma once

#include "base/error.h"

/* Afterwards the process has the limits of proto/comparer.h, is not root, and can neither open a
 * file nor reach another process. */
hp_error *confine_ourselves(void);
