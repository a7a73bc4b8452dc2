/* How one process stands towards one pinned patch. A `pin` is a JSON object with the patch's
 * `buildId` and `hash`, such as an entry of the store. */
#pragma once

#include <hotpatch/view.h>
#include <jansson.h>

#define EXPOSURE_NO_VIEW "it has exited, is a kernel thread, or has no memory that could be patched"
#define EXPOSURE_OTHER_BUILD "it does not run the build that the patch is pinned to"
#define EXPOSURE_SAME_BUILD "it runs the build that the patch is pinned to"

typedef struct {
    hotpatch_view *view; /* may be NULL; the caller frees it, even after a failure */
    hotpatch_standing standing;
} exposure;

/* The objects with the `module` and `buildId` of each of its modules, and then NULL. */
const json_t *exposure_module(const json_t *pin, size_t index);
hotpatch_error *exposure_read(hotpatch_view *view, const json_t *pin, hotpatch_standing *standing);
/* Waits, up to the options' timeout, until the dynamic linker is done with the pinned module. */
json_t *exposure_await(pid_t pid, const json_t *pin, const hotpatch_options *options,
                       exposure *found);
/* A process whose records cannot be read counts as unpatched, so that it gets a worker, whose
 * failure then says why. */
hotpatch_standing exposure_standing(hotpatch_view *view, const json_t *pin);

/* These two end a search_look, and log its decision. The view may be NULL. */
json_t *exposure_choose(pid_t pid, const hotpatch_view *view, const char *why);
json_t *exposure_pass_over(pid_t pid, const hotpatch_view *view, const char *why);
/* Opens a view for a search_look. If there is none, it logs why the process is passed over. */
hotpatch_view *exposure_open(pid_t pid);
/* Whether the patch is a Java patch, which any JVM can be given. `pin` may be NULL. */
bool exposure_is_for_jvms(const json_t *pin);
