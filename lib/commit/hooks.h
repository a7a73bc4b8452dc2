/* The code that runs in the target around a commit: IFUNC resolvers, constructors and hooks. */
#pragma once

#include "commit/session.h"
#include "patch/plan/plan.h"

/* Whether hp_start_patch, or a later revert, will call anything for this patch. */
bool hp_patch_needs_calls(const hp_plan *plan);
/* Resolves IFUNCs and runs constructors, once for the patch's memory, and then its load hooks. */
hp_error *hp_start_patch(hp_session *session, const hp_plan *plan);

/* Runs the unload hooks of each reverted patch, unless they have run already. It waits up to
 * `timeout` for threads to leave the patch. Hooks that cannot run now get a notice, and stay due.
 */
hp_error *hp_run_unload_hooks(hp_session *session, uint64_t timeout);
