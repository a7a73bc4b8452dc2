#include "base/provenance.h"

#include <string.h>

#define FIRST_FACT "version=1"

static void put_fact(hp_buffer *to, const char *key, const char *value) {
    if (!value || !*value)
        return;
    hp_put(to, key, strlen(key));
    hp_put(to, value, strlen(value) + 1);
}

void hp_provenance_write(const hp_provenance *provenance, hp_buffer *to) {
    put_fact(to, "", FIRST_FACT);
    put_fact(to, "author=", provenance->author);
    put_fact(to, "tool=", provenance->tool);
    HP_EACH (source, &provenance->sources)
        put_fact(to, "source=", *source);
    HP_EACH (compiler, &provenance->compilers)
        put_fact(to, "compiler=", *compiler);
}

hp_error *hp_split_texts(hp_arena *arena, const void *bytes, size_t size, hp_strings *texts) {
    const char *all = bytes;
    for (size_t at = 0, length = 0; at < size; at += length + 1)
        if ((length = strnlen(all + at, size - at)) && at + length < size)
            HP_PUSH(arena, texts, all + at);
    return NULL;
}

static const char *value_of(const char *fact, const char *key) {
    return strncmp(fact, key, strlen(key)) == 0 ? fact + strlen(key) : NULL;
}

hp_error *hp_provenance_read(hp_arena *arena, const void *bytes, size_t size, hp_provenance *to) {
    hp_strings facts = {0};
    HP_TRY(hp_split_texts(arena, bytes, size, &facts));
    if (!facts.count || strcmp(facts.items[0], FIRST_FACT) != 0)
        return NULL;
    HP_EACH (fact, &facts) {
        const char *value = NULL;
        if ((value = value_of(*fact, "author=")))
            to->author = value;
        else if ((value = value_of(*fact, "tool=")))
            to->tool = value;
        else if ((value = value_of(*fact, "source=")))
            HP_PUSH(arena, &to->sources, value);
        else if ((value = value_of(*fact, "compiler=")))
            HP_PUSH(arena, &to->compilers, value);
    }
    return NULL;
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void tidy(hp_strings *texts) {
    size_t kept = 0;
    HP_SORT(texts, compare_texts);
    HP_EACH (text, texts)
        if (!kept || strcmp(texts->items[kept - 1], *text) != 0)
            texts->items[kept++] = *text;
    texts->count = kept;
}

void hp_provenance_tidy(hp_provenance *provenance) {
    tidy(&provenance->sources);
    tidy(&provenance->compilers);
}
