/* What an image shows of how it was built. Each list may repeat itself, and is empty if the image
 * does not tell. */
#pragma once

#include "elf/image.h"

hp_error *hp_image_compilers(const hp_image *image, hp_strings *compilers);
/* The flags that gcc records in debug information, and that affect the code. */
hp_error *hp_image_flags(const hp_image *image, hp_strings *flags);
/* The flags that can be deduced even from a stripped image. */
hp_error *hp_image_traits(const hp_image *image, hp_strings *traits);
