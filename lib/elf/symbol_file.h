/* A small ELF file that tells a debugger the names and frames of code in memory. */
#pragma once

#include "base/range.h"

typedef struct {
    hp_range range;
    const char *name;
} hp_label;

typedef HP_VECTOR(hp_label) hp_labels;

/* `bytes` are those of `code`, which ends with the unwind tables in `frames`. */
hp_error *hp_write_symbol_file(int fd, const uint8_t *bytes, hp_range code, hp_range frames,
                               const hp_labels *functions);
