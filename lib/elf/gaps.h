/* The bytes that a linker leaves between two sections to align the second. */
#pragma once

#include "elf/image.h"

/* The gap that begins at this address, where a code section ends, up to the next section of the
 * same segment. Empty if no section ends there, or none follows. */
hp_range hp_image_gap_at(const hp_image *image, uint64_t address);
