/* Decides what an apply does with each module of its bundle, and with the patches that the process
 * has. It sets `is_wanted` in their records. */
#pragma once

#include "commit/session.h"
#include "patch/request/bundle.h"

/* Keeps the patches for the modules that the process has. It refuses if that leaves none. */
hp_error *hp_choose_modules(hp_session *session, hp_bundle *bundle);
/* Turns off the patches that the bundle supersedes, and refuses to hide any other's fix. It keeps
 * in the bundle only the patches that the process lacks. */
hp_error *hp_admit(hp_session *session, hp_bundle *bundle);
/* Binds the request to what the other patches of its bundle export. Those must be enlisted. */
void hp_bind_exports(const hp_session *session, const hp_request *request);
/* The newer patch that keeps this one's fix from taking effect, or NULL. */
hp_error *hp_find_hider(hp_session *session, const hp_record *record, const hp_record **hider);
