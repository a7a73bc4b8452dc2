/* What a patch holds and why, for its author. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *action, *name, *why;
} hp_summary_item;

typedef struct {
    HP_VECTOR(hp_summary_item) items;
    hp_strings warnings;
    size_t bound; /* how many names it takes from the process */
} hp_summary;
