/* A program that keeps a library's objects alive while it is patched. Each library has a file with
 * these two functions, which main.c calls. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    VARIANTS = 6
};

/* Makes objects, and leaves their work half done. */
void *work_begin(int variant);
/* Finishes the work, frees the objects, and returns a checksum of all results. */
uint32_t work_finish(void *work);

void checksum_add(uint32_t *sum, const void *bytes, size_t size);
/* Ends the host unless the condition holds. */
void require(int condition, const char *what);
