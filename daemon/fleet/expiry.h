/* Changes that are made with `forSeconds`, which the service reverts when their time is up. */
#pragma once

#include "daemon/store/store.h"

/* Whether the call has a `forSeconds`. */
bool expiry_is_wanted(const call *request);
/* When a change that the call makes now is to end, as in deadlines.h, or 0. */
int64_t expiry_deadline(const call *request);
/* Comes before any change: refuses a time limit that could not be kept. */
json_t *expiry_check(const call *request);
/* The same for a patch that contains one which the call's process has, or is contained in one. To
 * revert it would take away fixes that were there before. */
json_t *expiry_check_patch(const call *request, store_patch patch);
/* Comes after a change to one process that began at `began_at`, from failures_now_ms. It notes the
 * deadline, or that an earlier one no longer holds. Takes the reply, and returns the one to give.
 */
json_t *expiry_note(call *request, int64_t began_at, json_t *reply);
/* The same after Install has served a process: from now on only the store's deadline holds there.
 */
json_t *expiry_hand_over(const call *request, const store *patches, int64_t began_at,
                         json_t *reply);
/* Tells the caller of the deadline, unless the call has failed as a whole. */
void expiry_announce(const call *request, json_t *reply);

/* An array of the interface's Expiry, for each process that holds such a change; or NULL. */
json_t *expiry_survey(const call *request, const store *patches);
/* Reverts and uninstalls what is due. False if some of it has to be tried again. */
bool expiry_enforce(const call *request, const store *patches);
