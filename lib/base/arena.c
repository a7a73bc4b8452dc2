#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One malloc for each allocation, so that sanitizers still see overruns. */
struct hp_block {
    hp_block *next;
    hp_block **link;
    void (*release)(void *);
    void *object;
    max_align_t payload[];
};

void hp_arena_clear(hp_arena *arena) {
    /* Releases may read memory that was allocated after they were noted. */
    for (hp_block *block = arena->blocks; block; block = block->next)
        if (block->release)
            block->release(block->object);
    for (hp_block *block = arena->blocks, *next = NULL; block; block = next) {
        next = block->next;
        free(block);
    }
    *arena = (hp_arena){0};
}

hp_error *hp_arena_check(const hp_arena *arena) {
    return arena->exhausted ? hp_out_of_memory() : NULL;
}

static bool block_size(size_t count, size_t size, size_t *total) {
    return !__builtin_mul_overflow(count, size, total) &&
           !__builtin_add_overflow(*total, sizeof(hp_block), total);
}

static void *relink(hp_block *block) {
    *block->link = block;
    if (block->next)
        block->next->link = &block->next;
    return block->payload;
}

void *hp_allocate(hp_arena *arena, size_t count, size_t size) {
    size_t total = 0;
    hp_block *block = block_size(count, size, &total) ? calloc(1, total) : NULL;
    if (!block) {
        arena->exhausted = true;
        return NULL;
    }
    block->next = arena->blocks;
    block->link = &arena->blocks;
    return relink(block);
}

void *hp_grow(hp_arena *arena, void *items, size_t *capacity, size_t needed, size_t size) {
    if (items && needed <= *capacity)
        return items;
    size_t wanted = needed > *capacity * 2 ? needed : *capacity * 2;
    void *grown = NULL;
    size_t total = 0;
    if (!items) {
        grown = hp_allocate(arena, wanted, size);
    } else if (block_size(wanted, size, &total)) {
        hp_block *block = realloc((char *)items - offsetof(hp_block, payload), total);
        grown = block ? relink(block) : NULL;
    }
    if (grown)
        *capacity = wanted;
    else
        arena->exhausted = true;
    return grown;
}

hp_error *hp_defer(hp_arena *arena, void (*release)(void *), void *object) {
    if (!hp_allocate(arena, 0, 0)) {
        release(object);
        return hp_out_of_memory();
    }
    arena->blocks->release = release;
    arena->blocks->object = object;
    return NULL;
}

static void close_descriptor(void *fd) {
    close(*(int *)fd);
}

hp_error *hp_defer_close(hp_arena *arena, int fd) {
    int *kept = hp_allocate(arena, 1, sizeof *kept);
    if (!kept) {
        close(fd);
        return hp_out_of_memory();
    }
    *kept = fd;
    return hp_defer(arena, close_descriptor, kept);
}

const char *hp_format(hp_arena *arena, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        arena->exhausted = true;
    return length < 0 || hp_defer(arena, free, text) ? "" : text;
}

const char *hp_hex(hp_arena *arena, const void *bytes, size_t size, const char *separator) {
    size_t room = size * (2 + strlen(separator)) + 1;
    char *text = hp_allocate(arena, room, 1);
    if (!text)
        return "";
    for (size_t i = 0, used = 0; i < size; i++)
        used += (size_t)snprintf(text + used, room - used, "%s%02x", i ? separator : "",
                                 ((const uint8_t *)bytes)[i]);
    return text;
}

void hp_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    if (count > 1)
        qsort(items, count, size, compare);
}

hp_error *hp_link_texts(hp_arena *arena, const hp_strings *texts, hotpatch_text **tail) {
    HP_EACH (text, texts) {
        HP_NEW(arena, *tail, 1);
        (*tail)->text = *text;
        tail = &(*tail)->next;
    }
    return NULL;
}
