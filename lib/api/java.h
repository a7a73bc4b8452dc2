/* Requests that may concern a JVM's Java patches, beside the native ones. */
#pragma once

#include "commit/session.h"
#include "java/ledger.h"

hp_error *hp_apply_java(hp_session *session, pid_t pid, hp_java_patch *patch);
/* Refuses a native patch that would take the name of a Java patch, or replace one. */
hp_error *hp_check_beside_java(hp_session *session, const char *name);
hp_error *hp_revert_any(hp_session *session, const char *name);
hp_error *hp_list_any(hp_session *session, const hotpatch_patch **patches);
hp_error *hp_symbols_any(hp_session *session, const char *pattern, const hotpatch_symbol **symbols);
