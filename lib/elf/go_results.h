/* What a Go function returns. Go's debug information lists results as a kind of parameter. */
#pragma once

#include "elf/image.h"

typedef enum {
    HP_GO_RESULTS_UNKNOWN,
    HP_GO_RETURNS_INTEGER, /* exactly one result, an integer or a bool */
    HP_GO_RETURNS_OTHER,
} hp_go_results;

/* `address` is that of the function's entry in the image. */
hp_go_results hp_go_results_at(const hp_image *debug, uint64_t address);
