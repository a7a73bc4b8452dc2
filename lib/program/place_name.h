/* The syntax of a place: [MODULE:][FILE:]SYMBOL[@VERSION][+OFFSET], [MODULE:[FILE:]]0xADDRESS, or
 * jit:NAME[+OFFSET]. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *text;
    const char *qualifiers[2]; /* a module and a file; a single one may be either */
    size_t qualifier_count;
    const char *symbol;    /* NULL for an address */
    const char *generated; /* all that follows jit:, which may end in an offset */
    const char *version;
    bool is_import; /* @got or @plt */
    uint64_t address;
    bool has_offset;
    uint64_t offset;
} hp_place_name;

hp_error *hp_parse_place(hp_arena *arena, const char *text, hp_place_name *name);
/* Like hp_parse_place, but takes a leading "jit:" for the name of a module. */
hp_error *hp_parse_native_place(hp_arena *arena, const char *text, hp_place_name *name);
/* Cuts an offset off the end of the text, if it has one. */
hp_error *hp_take_offset(hp_arena *arena, char *text, hp_place_name *name);
/* Decimal or 0x hex, signed or not, with optional underscores. A leading zero is not octal. */
bool hp_parse_integer(const char *text, int64_t *value);
/* A copy without white space at either end. NULL if memory ran out. */
char *hp_trimmed(hp_arena *arena, const char *text, size_t length);
