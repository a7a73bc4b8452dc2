/* Texts, and vectors of them. */
#pragma once

#include "base/arena.h"

bool has_prefix(const char *text, const char *prefix);
bool has_suffix(const char *text, const char *suffix);
/* Whether `word` is one of the space-separated `words`. */
bool is_word_of(const char *word, const char *words);
/* The start of the following line, or the end of the text. */
const char *hp_next_line(const char *text);

/* Orders strings, and structs that begin with a string. */
int hp_compare_texts(const void *a, const void *b);
bool hp_is_among(const hp_strings *sorted, const char *text);
/* For a list in any order. */
bool strings_have(const hp_strings *list, const char *text);
/* Appends the text unless the list, which may be in any order, has it already. */
hp_error *strings_add_once(hp_arena *arena, hp_strings *list, const char *text);
hp_error *strings_append(hp_arena *arena, hp_strings *list, const char *const *more, size_t count);
#define APPEND(arena, list, ...)                                                                   \
    HP_TRY(strings_append(arena, list, (const char *const[]){__VA_ARGS__},                         \
                          sizeof((const char *const[]){__VA_ARGS__}) / sizeof(const char *)))
