/* Requests across all back ends: choosing one, and keeping their patches out of each other's way.
 */
#pragma once

#include "commit/backend.h"

/* In the order in which their patches are listed and reverted. NULL ends it. */
extern const hp_backend *const hp_backends[];

const hp_backend *hp_backend_for_patch(const hp_patch_input *input);
const hp_backend *hp_backend_for_pattern(const char *pattern);

/* Refuses a patch that would replace one of another back end's, or take its name. */
hp_error *hp_backends_apply(hp_session *session, const hp_backend *backend,
                            const hp_parsed_patch *patch);
/* Adds to a refusal of native edits how to write their first site, if another back end would know
 * it. */
hp_error *hp_backends_advise(hp_session *session, const hp_patch_input *input, hp_error *error);
/* A NULL name reverts every patch, in one commit for each back end. */
hp_error *hp_backends_revert(hp_session *session, const char *name);
hp_error *hp_backends_list(hp_session *session, const hotpatch_patch **patches);
