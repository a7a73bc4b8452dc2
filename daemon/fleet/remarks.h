/* Notices for a command that bears on a patch which is installed already. */
#pragma once

#include "daemon/store/store.h"

/* For Install: how its options differ from those that the `earlier` entry had. */
void remarks_compare_options(const json_t *earlier, const json_t *entry, json_t *reply);
/* For a change to one process: what the store has to say of the same patch. */
void remarks_add_from_store(const call *request, json_t *reply);
