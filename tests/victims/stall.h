/* The file ./board, which the benchmark and its victim both map. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t asked, answered; /* counters */
    uint64_t longest_gap;     /* in nanoseconds, since the answer before */
    long result;              /* work(0) + limit(0), from a call that began after the question */
} stall_board;
