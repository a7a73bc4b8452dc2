/* A list for a message: one finding a line, without repeats, and cut off when it grows long. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *text; /* each line follows a newline; NULL while it is empty */
    size_t count;
} hp_findings;

void hp_add_finding(hp_arena *arena, hp_findings *list, const char *line);
