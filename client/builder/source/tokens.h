/* Preprocessed C or C++ as a list of tokens, with its brackets paired and its functions found.
 * This is no parser. It serves the few questions that compiled code does not answer. */
#pragma once

#include "client/builder/support/strings.h"

typedef struct {
    const char *text;
    const char *file;
    uint32_t line;
    uint32_t offset;    /* in the source text */
    uint32_t partner;   /* of a bracket, the index of the matching one; of others, their own */
    uint32_t enclosing; /* the index of the innermost open bracket around it, or 0 */
} hp_token;

typedef struct {
    uint64_t open; /* the indices of the body's braces */
    size_t close;
    size_t head; /* where the definition begins */
    const char *name;
} hp_function_text;

typedef struct {
    const char *text;
    /* The first and the last are semicolons of ours, so that every other token has neighbours. */
    HP_VECTOR(hp_token) tokens;
    HP_VECTOR(hp_function_text) functions; /* in order; nested ones are part of the outermost */
} hp_source;

hp_error *hp_source_read(hp_arena *arena, const char *path, hp_source *source);

/* The token's text, or "" for an index outside the list. */
const char *hp_word(const hp_source *source, size_t index);
/* Whether the token is one of the space-separated words. */
bool hp_token_is(const hp_source *source, size_t index, const char *words);
/* An identifier or a keyword. */
bool hp_token_is_word(const hp_source *source, size_t index);
/* An identifier that is no keyword. */
bool hp_token_is_name(const hp_source *source, size_t index);
/* Whether the token is this name, and not a member of that name. */
bool hp_token_names(const hp_source *source, size_t index, const char *name);
/* The index after the token, or after the whole group if it opens one. */
size_t hp_skip_token(const hp_source *source, size_t index);
/* The first of these words from `index` on, skipping groups; or the end of the enclosing group. */
size_t hp_find_token(const hp_source *source, size_t index, const char *words);
/* The function whose body holds the token, or NULL. */
const hp_function_text *hp_function_around(const hp_source *source, size_t index);
/* Whether the function has this name from debug information, which may have template arguments. */
bool hp_function_is_called(const hp_function_text *function, const char *name);
