#include "process/pages.h"

#include <string.h>

/* It divides every page size, so a piece is mapped whole or not at all. */
enum {
    PIECE_SIZE = 4096
};

size_t hp_read_some_copied(hp_page_copies *copies, uint64_t address, void *bytes, size_t size) {
    uint64_t start = hp_align_down(address, PIECE_SIZE);
    size_t offset = address - start;
    if (size > PIECE_SIZE - offset)
        return hp_read_some(copies->process, address, bytes, size);
    hp_page_copy *page = &copies->pages[start / PIECE_SIZE % HP_COUNT(copies->pages)];
    bool is_current = page->bytes && page->address == start;
    if (!page->bytes && !(page->bytes = hp_allocate(copies->arena, PIECE_SIZE, 1)))
        return hp_read_some(copies->process, address, bytes, size);
    if (!is_current) {
        page->address = start;
        page->size = hp_read_some(copies->process, start, page->bytes, PIECE_SIZE);
    }
    size_t count = page->size > offset ? hp_min(size, page->size - offset) : 0;
    memcpy(bytes, page->bytes + offset, count);
    return count;
}
