/* The libraries that a process of the target has loaded when it starts. */
#pragma once

#include "client/builder/builder.h"
#include "client/builder/compare/diff.h"

/* What ldd prints for the target. The dynamic linker runs none of the target's code for this. */
hp_error *libraries_list(const builder *run, hp_buffer *list);
/* Refuses if the patch may call into a library that only the second build loads. */
hp_error *libraries_check_new(const builder *run, const hp_diff *diff);
