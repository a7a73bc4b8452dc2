/* What the daemon reads from a view beyond <hotpatch/view.h>. All of it lasts as long as the view.
 */
#pragma once

#include "process/loaded.h"

#include <hotpatch/view.h>

const hp_process *hp_view_process(const hotpatch_view *view);
const hp_loaded_list *hp_view_modules(const hotpatch_view *view);
/* The native patches that are switched on and pinned to this build, newest first. */
hp_error *hp_view_patches(hotpatch_view *view, const char *build_id,
                          const hotpatch_patch **patches);
