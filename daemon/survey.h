/* Looks at many processes from a child, because even reading one can block for ever: its memory
 * may be backed by a file system that does not answer. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#define SURVEY_PATIENCE_MS 5000
#define SURVEY_STALLED "it could not be examined within 5 s"

/* An object, or NULL for a process that is of no interest. */
typedef json_t *survey_look(void *context, pid_t pid);

/* The findings, each with its `pid`; for a process that held the look up, only `stalled` besides.
 * NULL for `pids` means all. No hotpatchd is looked at. NULL if the survey could not be made. */
json_t *survey_run(const json_t *pids, survey_look *look, void *context, int patience_ms);
