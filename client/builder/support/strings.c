#include "client/builder/support/strings.h"

#include <stdlib.h>
#include <string.h>

bool has_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

int hp_compare_texts(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool hp_is_among(const hp_strings *sorted, const char *text) {
    return sorted->count &&
           bsearch(&text, sorted->items, sorted->count, sizeof text, hp_compare_texts);
}

bool has_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text);
    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

bool is_word_of(const char *word, const char *words) {
    size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return !strchr(word, ' ');
    return false;
}

const char *hp_next_line(const char *text) {
    const char *end = strchrnul(text, '\n');
    return *end ? end + 1 : end;
}

hp_error *strings_append(hp_arena *arena, hp_strings *list, const char *const *more, size_t count) {
    for (size_t i = 0; i < count; i++)
        HP_PUSH(arena, list, more[i]);
    return NULL;
}

bool strings_have(const hp_strings *list, const char *text) {
    HP_EACH (listed, list)
        if (strcmp(*listed, text) == 0)
            return true;
    return false;
}

hp_error *strings_add_once(hp_arena *arena, hp_strings *list, const char *text) {
    if (!strings_have(list, text))
        HP_PUSH(arena, list, text);
    return NULL;
}
