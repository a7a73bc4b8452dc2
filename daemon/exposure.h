/* One process and one pinned patch. A `pin` is an object with the patch's `buildId` and `hash`. */
#pragma once

#include <hotpatch/view.h>
#include <jansson.h>

typedef struct {
    hotpatch_view *view; /* may be NULL; the caller frees it, even after a failure */
    hotpatch_standing standing;
} exposure;

/* Waits, for as long as the options' timeout, until the process is past its start. NULL, or an
 * error reply. */
json_t *exposure_await(pid_t pid, const json_t *pin, const hotpatch_options *options,
                       exposure *found);
/* What a survey reports of a target. The view may be NULL. */
json_t *exposure_finding(const hotpatch_view *view);
/* Whether the process maps a file whose name begins so, of whatever build. */
bool exposure_maps_name(pid_t pid, const char *name);
/* Milliseconds since the machine started. */
int64_t exposure_now_ms(void);
