/* How an image refers to the debug information that was taken out of it. */
#pragma once

#include "elf/image.h"

#define HP_MAX_MINI_DEBUG_INFO (UINT64_C(256) << 20) /* once unpacked */

/* The name of the separate debug file, or NULL. `checksum` is that file's hp_image_checksum. */
const char *hp_image_debuglink(const hp_image *image, uint32_t *checksum);
uint32_t hp_image_checksum(const hp_image *image);

/* dwz moves what the debug files of a package have in common into an alternate file. */
typedef struct {
    const char *path; /* absolute, or relative to the debug file */
    const char *id;   /* its build ID, in hex; "" for a link that cannot be followed */
} hp_alternate_link;

/* False if the image needs no alternate file. */
bool hp_image_alternate_link(const hp_image *image, hp_alternate_link *link);
/* Whether it has the form of one: a build ID, and nothing to load. */
bool hp_is_alternate_file(const hp_image *image);

/* MiniDebugInfo: a compressed ELF file in .gnu_debugdata, with the names of a stripped image's
 * functions. `mini` stays as it is if there is none. */
hp_error *hp_image_mini_debug_info(const hp_image *image, hp_image **mini);
