/* The size of a page. On some architectures the kernel's build chooses it. */
#pragma once

#include <stdint.h>
#include <unistd.h>

/* Every page size is a multiple of this, so an aligned block of this size lies in one page. */
#define HP_MIN_PAGE UINT64_C(4096)

static inline uint64_t hp_page_size(void) {
    return (uint64_t)getpagesize();
}
