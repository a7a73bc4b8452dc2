/* One check from the fix for CVE-2026-25243: a length from a RESTORE payload may wrap around. */
#include <hotpatch/patch.h>

#include <stddef.h>
#include <stdint.h>

enum {
    LARGEST_HEADER = 17
};

char *new_string(const void *contents, size_t length, int may_fail) __asm__("_sdsnewlen");

static char *try_new_string(const void *contents, size_t length) {
    return length >= SIZE_MAX - LARGEST_HEADER ? NULL : new_string(contents, length, 1);
}

HOTPATCH_REPLACE("sdstrynewlen", try_new_string);
