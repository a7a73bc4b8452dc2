/* Copies of a process's pages, for a job that makes many small reads close together. A read does
 * not see what was written after its page was copied, so the copies last for one job that writes
 * nothing. */
#pragma once

#include "process/process.h"

typedef struct {
    uint64_t address;
    size_t size;    /* of the part that could be read */
    uint8_t *bytes; /* NULL until the slot is used */
} hp_page_copy;

typedef struct {
    const hp_process *process;
    hp_arena *arena;
    hp_page_copy pages[64];
} hp_page_copies;

/* Like hp_read_some. */
size_t hp_read_some_copied(hp_page_copies *copies, uint64_t address, void *bytes, size_t size);
