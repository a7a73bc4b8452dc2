/* What installing a patch means for the patches that are installed already. */
#pragma once

#include "daemon/fleet/install.h"

/* Refuses a patch that would hide an installed fix. `superseded` gains the entries that it contains
 * in all their modules. */
json_t *succession_check(const store_change *change, const hotpatch_patch *newer,
                         json_t *superseded);
/* Takes those entries out of the store. Their processes keep them until the new patch is in. */
json_t *succession_remove(const store_change *change, const json_t *superseded);
