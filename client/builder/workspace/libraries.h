/* The libraries that a process of the target has loaded when it starts. */
#pragma once

#include "client/builder/builder.h"
#include "client/builder/compare/diff.h"

typedef struct {
    const char *name;
    const char *path; /* "" if it is not found */
} needed_library;

typedef HP_VECTOR(needed_library) library_list;

/* In the order of their loading. None of the target's code runs for this. */
hp_error *libraries_list(const builder *run, library_list *list);
/* Refuses if the patch may call into a library that only the second build loads. */
hp_error *libraries_check_new(const builder *run, const hp_diff *diff);
