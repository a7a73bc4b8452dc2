/* The syntax of a place: [MODULE:][FILE:]SYMBOL[@VERSION][+OFFSET], or [MODULE:]0xADDRESS. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *text;
    const char *qualifiers[2]; /* a module and a file; one alone may be either */
    size_t qualifier_count;
    const char *symbol; /* NULL for an address */
    const char *version;
    bool is_import; /* @got or @plt */
    uint64_t address;
    bool has_offset;
    uint64_t offset;
} hp_place_name;

hp_error *hp_parse_place(hp_arena *arena, const char *text, hp_place_name *name);
/* Decimal or 0x hex, signed or not, with optional underscores. A leading zero is not octal. */
bool hp_parse_integer(const char *text, int64_t *value);
/* A copy without white space at either end. NULL if memory ran out. */
char *hp_trimmed(hp_arena *arena, const char *text, size_t length);
