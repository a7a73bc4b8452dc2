/* The directory of files that tell debuggers about patches. A file outlives its process, for the
 * sake of a core dump. */
#pragma once

#include "commit/session.h"

/* `pid` is 0 for a process that is known only from its core file. */
const char *hp_symbol_file_path(const hp_session *session, pid_t pid, const hp_record *record);
hp_error *hp_leave_symbol_file(const hp_session *session, const hp_record *record,
                               const char *path);
