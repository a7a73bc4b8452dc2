/* Looks for one name in an image. That is quicker than indexing all of its symbols. */
#pragma once

#include "elf/image.h"

/* Whether the image defines the name, or the name with a suffix such as ".lto_priv.0". */
bool hp_image_defines(const hp_image *image, const char *name);
/* Whether a dynamic symbol, defined or not, has one of these names. */
bool hp_image_mentions(const hp_image *image, const char *const *names, size_t count);
/* 0 if it exports no such function. */
uint64_t hp_image_exported_function(const hp_image *image, const char *name);
/* The address of the st_value field of each dynamic symbol that defines this function. */
hp_error *hp_image_export_slots(hp_arena *arena, const hp_image *image, const char *name,
                                hp_addresses *slots);
