/* Looks for coroutines that are suspended within a patch. Their stacks belong to no thread, so no
 * safe point sees them, and an unload hook could free what they are about to use. */
#pragma once

#include "commit/session.h"

/* Fails with HOTPATCH_BUSY if the process uses coroutines and its memory holds one of the patch's
 * return addresses, or cannot be searched within the timeout. A stale word can cause that too. */
hp_error *hp_check_no_coroutine_within(hp_session *session, const hp_record *record);
