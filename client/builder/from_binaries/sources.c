/* Pairs the source files of two builds. They may have been built in different directories. */
#include "client/builder/from_binaries/update.h"

#include <string.h>

typedef struct {
    const char *key;
    size_t order; /* the old build's come first */
    hp_source_file *source;
    bool is_old;
} keyed_source;

typedef HP_VECTOR(keyed_source) keyed_sources;

typedef enum {
    BY_WHOLE_PATH,
    BY_FOLDER_AND_NAME,
    BY_NAME,
    BY_LAST_COMPONENT,
    RULE_COUNT
} pairing_rule;

static const char *key_of(hp_arena *arena, const hp_source_file *source, pairing_rule rule) {
    const char *name = source->unit.source;
    const char *directory = rule == BY_WHOLE_PATH        ? source->directory
                            : rule == BY_FOLDER_AND_NAME ? basename(source->directory)
                                                         : "";
    return hp_format(arena, "%d %s/%s", source->die.addr != NULL, directory,
                     rule == BY_LAST_COMPONENT ? basename(name) : name);
}

static int compare_keys(const void *left, const void *right) {
    const keyed_source *a = left;
    const keyed_source *b = right;
    int order = strcmp(a->key, b->key);
    return order ? order : hp_compare(a->order, b->order);
}

static void move_unit(hp_source_file *from, hp_source_pair *pair, hp_unit *to) {
    *to = from->unit;
    from->pair = pair;
    HP_EACH (atom, &to->atoms)
        (*atom)->unit = to;
}

static hp_error *add_pair(hp_update *update, hp_source_file *old, hp_source_file *new) {
    hp_source_pair *pair = NULL;
    HP_NEW(update->arena, pair, 1);
    hp_unit empty = {.source = (old ? old : new)->unit.source, .is_linked = true};
    *pair = (hp_source_pair){{empty, empty}, old, .new = new};
    if (old)
        move_unit(old, pair, &pair->units.before);
    if (new)
        move_unit(new, pair, &pair->units.after);
    /* Variables that go and come are judged by whether they do so in one file. */
    pair->units.before.source = pair->units.after.source;
    pair->units.before.mark = empty.source;
    return NULL;
}

static hp_error *list_unpaired(hp_arena *arena, const hp_linked *linked, pairing_rule rule,
                               bool is_old, keyed_sources *all) {
    HP_EACH (source, &linked->sources) {
        keyed_source one = {"", all->count, *source, is_old};
        if ((*source)->pair)
            continue;
        one.key = key_of(arena, *source, rule);
        HP_PUSH(arena, all, one);
    }
    return NULL;
}

/* A file that is compiled several times is paired in the order of linking. */
static hp_error *pair_by(hp_update *update, pairing_rule rule) {
    HP_SCRATCH(scratch);
    keyed_sources all = {0};
    HP_TRY(list_unpaired(&scratch, &update->old, rule, true, &all));
    HP_TRY(list_unpaired(&scratch, &update->new, rule, false, &all));
    HP_SORT(&all, compare_keys);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        size_t old_count = 0;
        for (; end < all.count && strcmp(all.items[end].key, all.items[first].key) == 0; end++)
            old_count += all.items[end].is_old;
        for (size_t i = first; 2 * old_count == end - first && i < first + old_count; i++)
            HP_TRY(add_pair(update, all.items[i].source, all.items[i + old_count].source));
    }
    return hp_arena_check(&scratch);
}

hp_error *hp_pair_sources(hp_update *update) {
    for (pairing_rule rule = 0; rule < RULE_COUNT; rule++)
        HP_TRY(pair_by(update, rule));
    HP_EACH (source, &update->new.sources) {
        if (!(*source)->pair)
            HP_TRY(add_pair(update, NULL, *source));
        HP_PUSH(update->arena, &update->diff.pairs, &(*source)->pair->units);
    }
    HP_EACH (source, &update->old.sources) {
        if ((*source)->pair)
            continue;
        HP_TRY(add_pair(update, *source, NULL));
        HP_PUSH(update->arena, &update->diff.pairs, &(*source)->pair->units);
    }
    return NULL;
}
