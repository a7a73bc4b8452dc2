/* The requests that change a process. */
#pragma once

#include "commit/session.h"
#include "patch/request/bundle.h"

/* Applies, in one commit, the bundle's patches for the modules that the process has. */
hp_error *hp_apply(hp_session *session, const hp_bundle *bundle);
/* A NULL name reverts every patch. */
hp_error *hp_revert(hp_session *session, const char *name);
