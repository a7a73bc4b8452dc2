/* The requests that change a process. */
#pragma once

#include "commit/session.h"
#include "patch/request/edit.h"

hp_error *hp_apply(hp_session *session, const hp_request *request);
/* A NULL name reverts every patch. */
hp_error *hp_revert(hp_session *session, const char *name);
