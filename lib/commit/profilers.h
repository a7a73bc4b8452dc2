/* perf names code in anonymous memory by the target's /tmp/perf-PID.map. */
#pragma once

#include "commit/session.h"

/* Brings that file up to date, if the options ask for it. No change fails because of it. */
void hp_announce_to_profilers(hp_session *session);
