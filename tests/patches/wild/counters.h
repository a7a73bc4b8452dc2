/* What each of these patches counts. The test finds the struct in the target by its marker. */
#pragma once

#include <stdint.h>

/* The test changes the marker's low bits in the object file, to make a different patch of it. */
#define WILD_MARKER UINT64_C(0x57494c44c0de0000)

typedef struct {
    uint64_t marker;
    uint64_t calls;
    uint64_t loads, unloads;
} wild_counters;
