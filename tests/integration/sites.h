/* What the tests of sites take from the table of each architecture. */
#pragma once

#include <stdbool.h>

typedef struct {
    const char *probe;
    const char *edit;  /* for `set` */
    const char *macro; /* the same in a patch file */
    const char *before, *after;
    bool must_stop;
} site_case;
