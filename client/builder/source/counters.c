#include "client/builder/source/counters.h"

#include "client/builder/source/places.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    hp_arena *arena;
    hp_strings patterns; /* names that hold HP_PROBE_STEM */
    hp_strings written;  /* names that fit a pattern, but that the author wrote out; sorted */
    hp_numbered_list old, new;
} counted_names;

static bool fits(const char *name, const char *pattern) {
    while (*pattern) {
        if (has_prefix(pattern, HP_PROBE_STEM) && isdigit((unsigned char)*name)) {
            pattern += strlen(HP_COUNTER_PROBE);
            name += strspn(name, "0123456789");
        } else if (*name++ != *pattern++) {
            return false;
        }
    }
    return !*name;
}

static const char *pattern_of(const counted_names *names, const char *name) {
    HP_EACH (pattern, &names->patterns)
        if (fits(name, *pattern))
            return *pattern;
    return NULL;
}

static int compare_mentions(const void *left, const void *right) {
    const hp_numbered *a = left;
    const hp_numbered *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : hp_compare(a->number, b->number);
}

/* Lists each counted name at its first mention. */
static hp_error *list_names(counted_names *names, const hp_source *source, hp_numbered_list *list) {
    HP_EACH (token, &source->tokens) {
        const char *pattern = pattern_of(names, token->text);
        if (pattern && !hp_is_among(&names->written, token->text))
            HP_PUSH(names->arena, list,
                    (hp_numbered){token->text, pattern, basename(token->file), token->line,
                                  .number = token->offset});
    }
    HP_SORT(list, compare_mentions);
    size_t kept = 0;
    HP_EACH (one, list)
        if (!kept || strcmp(one->name, list->items[kept - 1].name) != 0)
            list->items[kept++] = *one;
    list->count = kept;
    return NULL;
}

static hp_error *find_patterns(counted_names *names, const hp_counted_unit *unit) {
    const hp_source *probe = &unit->probe;
    const char *mark = unit->has_old_line_numbers ? HP_COUNTER_PROBE : HP_PROBE_STEM;
    for (size_t i = 0; i < probe->tokens.count; i++)
        if (hp_token_is_word(probe, i) && strstr(hp_word(probe, i), mark))
            HP_TRY(strings_add_once(names->arena, &names->patterns, hp_word(probe, i)));
    HP_EACH (token, &probe->tokens)
        if (!strstr(token->text, HP_PROBE_STEM) && pattern_of(names, token->text))
            HP_TRY(strings_add_once(names->arena, &names->written, token->text));
    HP_SORT(&names->written, hp_compare_texts);
    return NULL;
}

typedef struct {
    const char *from, *to;
} name_change;

typedef HP_VECTOR(name_change) name_changes;

/* A name that is new may have been another's, so it gets a suffix. */
static hp_error *list_changes(const counted_names *names, name_changes *changes) {
    hp_strings taken = {0};
    HP_EACH (old, &names->old)
        HP_PUSH(names->arena, &taken, old->name);
    HP_SORT(&taken, hp_compare_texts);
    HP_EACH (new, &names->new) {
        const char *to = new->match ? new->match->name : new->name;
        if (!new->match && hp_is_among(&taken, to))
            to = hp_format(names->arena, "%s_new", to);
        if (strcmp(new->name, to) != 0)
            HP_PUSH(names->arena, changes, (name_change){new->name, to});
    }
    HP_SORT(changes, hp_compare_texts);
    return NULL;
}

static void write_renamed(const hp_source *source, const name_changes *changes, hp_buffer *text) {
    size_t done = 0;
    HP_EACH (token, &source->tokens) {
        const name_change *change =
            bsearch(&token->text, changes->items, changes->count, sizeof *change, hp_compare_texts);
        if (!change)
            continue;
        hp_put(text, source->text + done, token->offset - done);
        hp_put(text, change->to, strlen(change->to));
        done = token->offset + strlen(token->text);
    }
    hp_put(text, source->text + done, strlen(source->text + done));
}

/* Macros also count their temporaries, whose names leave no trace in the object. */
static bool may_be_symbol(const hp_source *source, const char *name) {
    for (size_t i = 0; i < source->tokens.count; i++) {
        if (!hp_token_names(source, i, name))
            continue;
        size_t start = i;
        while (!hp_token_is(source, start, "; { } static"))
            start--;
        return !hp_function_around(source, i) || hp_token_is(source, start, "static");
    }
    return false;
}

hp_error *hp_keep_counted_names(const hp_counted_unit *unit, hp_buffer *renamed) {
    HP_SCRATCH(scratch);
    counted_names names = {.arena = &scratch};
    name_changes changes = {0};
    HP_TRY(find_patterns(&names, unit));
    HP_TRY(list_names(&names, &unit->old, &names.old));
    HP_TRY(list_names(&names, &unit->new, &names.new));
    HP_EACH (one, &names.new)
        if (!unit->has_old_line_numbers)
            one->line = hp_old_line(unit->edits, one->file, one->line);
    hp_match_places(unit->edits, &names.old, &names.new);
    HP_EACH (one, &names.old)
        if (one->is_ambiguous && may_be_symbol(&unit->old, one->name))
            return hp_refuse(
                "%s at %s:%zu is named by __COUNTER__ or __LINE__, and the diff changes how many "
                "such names there are in that place, so it cannot be told from the "
                "others; put an unchanged line between the old and the new ones",
                one->name, one->file, (size_t)one->line);
    HP_TRY(list_changes(&names, &changes));
    if (changes.count)
        write_renamed(&unit->new, &changes, renamed);
    return hp_arena_check(&scratch);
}
