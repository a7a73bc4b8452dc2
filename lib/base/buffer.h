/* Bytes that are being put together for an address in the target. */
#pragma once

#include "base/range.h"

typedef struct {
    hp_arena *arena; /* notes a failure to grow */
    uint64_t address;
    uint8_t *bytes;
    size_t size, capacity;
} hp_buffer;

static inline uint64_t hp_here(const hp_buffer *buffer) {
    return buffer->address + buffer->size;
}

/* Appends the bytes, or zeros for NULL, and returns their address. */
uint64_t hp_put(hp_buffer *buffer, const void *bytes, size_t size);
uint64_t hp_put_integer(hp_buffer *buffer, uint64_t value, size_t size);
void hp_pad_to(hp_buffer *buffer, uint64_t alignment);
/* Overwrites bytes that were appended before. */
void hp_put_at(hp_buffer *buffer, uint64_t address, const void *bytes, size_t size);

/* Little-endian integers of up to 8 bytes. */
uint64_t hp_load(const void *bytes, size_t size);
int64_t hp_load_signed(const void *bytes, size_t size);
bool hp_fits_signed(int64_t value, size_t size);
/* Whether `size` bytes can hold the value, as a signed or as an unsigned number. */
bool hp_fits(int64_t value, size_t size);
