/* What the engine needs from a processor. One folder implements it for each architecture.
 * All of it is pure: bytes and numbers in, bytes and numbers out. */
#pragma once

#include "arch/x86_64/machine.h"
#include "base/buffer.h"

#define HP_PAGE UINT64_C(4096)
#define HP_SITE_MAX 16

/* Addresses from which, and to which, a direct jump at `address` reaches. */
hp_range hp_reach(uint64_t address);
/* The same for a short jump. */
hp_range hp_short_reach(uint64_t address);
