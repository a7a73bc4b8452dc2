/* Everything that one request allocates or opens is released together. */
#pragma once

#include "base/error.h"

typedef struct hp_block hp_block;

typedef struct {
    hp_block *blocks;
    /* Text and buffers do not report a failed allocation one by one; they set this instead. */
    bool exhausted;
} hp_arena;

void hp_arena_clear(hp_arena *arena);
#define HP_SCRATCH(name) __attribute__((cleanup(hp_arena_clear))) hp_arena name = {0}

/* Fails if any allocation has. Ask before acting on text or buffers. */
hp_error *hp_arena_check(const hp_arena *arena);

/* Returns zeroed memory, or NULL if there is none. */
void *hp_allocate(hp_arena *arena, size_t count, size_t size);
#define HP_NEW(arena, pointer, count)                                                              \
    do {                                                                                           \
        (pointer) = hp_allocate(arena, count, sizeof(__typeof__(*(pointer))));                     \
        if (!(pointer))                                                                            \
            return hp_out_of_memory();                                                             \
    } while (0)

/* Runs `release(object)` when the arena is cleared, newest first; at once if that cannot be noted.
 */
hp_error *hp_defer(hp_arena *arena, void (*release)(void *), void *object);
hp_error *hp_defer_close(hp_arena *arena, int fd);

/* These never return NULL: on failure they give an empty text, and set `exhausted`. */
HP_PRINTF(2) const char *hp_format(hp_arena *arena, const char *format, ...);
const char *hp_hex(hp_arena *arena, const void *bytes, size_t size, const char *separator);

#define HP_VECTOR(type)                                                                            \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* Room for `needed` items, or NULL with the old block intact. */
void *hp_grow(hp_arena *arena, void *items, size_t *capacity, size_t needed, size_t size);

#define HP_PUSH(arena, vector, ...)                                                                \
    do {                                                                                           \
        void *grown_ = hp_grow(arena, (vector)->items, &(vector)->capacity, (vector)->count + 1,   \
                               sizeof(__typeof__(*(vector)->items)));                              \
        if (!grown_)                                                                               \
            return hp_out_of_memory();                                                             \
        (vector)->items = grown_;                                                                  \
        (vector)->items[(vector)->count++] = __VA_ARGS__;                                          \
    } while (0)

// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name
#define HP_EACH(item, vector)                                                                      \
    for (__typeof__(*(vector)->items) *item = (vector)->items;                                     \
         item && item < (vector)->items + (vector)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)

void hp_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
#define HP_SORT(vector, compare)                                                                   \
    hp_sort((vector)->items, (vector)->count, sizeof(__typeof__(*(vector)->items)), compare)

#define HP_COUNT(array) (sizeof(array) / sizeof(__typeof__((array)[0])))

typedef HP_VECTOR(const char *) hp_strings;
typedef HP_VECTOR(uint64_t) hp_addresses;

/* The same texts as a list for the caller. */
hp_error *hp_link_texts(hp_arena *arena, const hp_strings *texts, hotpatch_text **tail);
