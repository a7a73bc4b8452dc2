/* What an image shows of how it was built. Each list may repeat itself, and is empty if the image
 * does not tell. */
#pragma once

#include "elf/image.h"

hp_error *hp_image_compilers(const hp_image *image, hp_strings *compilers);
/* Those that gcc records in debug information, and that bear on the code. */
hp_error *hp_image_flags(const hp_image *image, hp_strings *flags);
/* Flags that even a stripped image betrays. */
hp_error *hp_image_traits(const hp_image *image, hp_strings *traits);
