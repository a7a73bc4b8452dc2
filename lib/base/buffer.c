#include "base/buffer.h"

#include <string.h>

uint64_t hp_put(hp_buffer *buffer, const void *bytes, size_t size) {
    uint64_t address = hp_here(buffer);
    uint8_t *grown =
        hp_grow(buffer->arena, buffer->bytes, &buffer->capacity, buffer->size + size, 1);
    if (!grown)
        return address;
    if (bytes)
        memcpy(grown + buffer->size, bytes, size);
    else
        memset(grown + buffer->size, 0, size);
    buffer->bytes = grown;
    buffer->size += size;
    return address;
}

uint64_t hp_put_integer(hp_buffer *buffer, uint64_t value, size_t size) {
    return hp_put(buffer, &value, size);
}

void hp_pad_to(hp_buffer *buffer, uint64_t alignment) {
    hp_put(buffer, NULL, hp_align_up(hp_here(buffer), alignment) - hp_here(buffer));
}

void hp_put_at(hp_buffer *buffer, uint64_t address, const void *bytes, size_t size) {
    if (buffer->bytes && hp_covers(hp_span(buffer->address, buffer->size), hp_span(address, size)))
        memcpy(buffer->bytes + (address - buffer->address), bytes, size);
}

uint64_t hp_load(const void *bytes, size_t size) {
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return value;
}

int64_t hp_load_signed(const void *bytes, size_t size) {
    if (size == 0)
        return 0;
    uint64_t sign = UINT64_C(1) << (size * 8 - 1);
    return (int64_t)((hp_load(bytes, size) ^ sign) - sign);
}

bool hp_fits_signed(int64_t value, size_t size) {
    return hp_load_signed(&value, size) == value;
}

bool hp_fits(int64_t value, size_t size) {
    return hp_fits_signed(value, size) || hp_load(&value, size) == (uint64_t)value;
}
