#include "client/builder/source/places.h"

#include <string.h>

static const hp_hunk *removing_hunk(const hp_edits *edits, const char *file, uint64_t line) {
    HP_EACH (hunk, &edits->hunks)
        if (hp_contains(hp_span(hunk->first, hunk->removed), line) && strcmp(hunk->file, file) == 0)
            return hunk;
    return NULL;
}

bool hp_line_is_removed(const hp_edits *edits, const char *file, uint64_t line) {
    return removing_hunk(edits, file, line) != NULL;
}

bool hp_line_is_added(const hp_edits *edits, const char *file, uint64_t line) {
    HP_EACH (hunk, &edits->hunks)
        if (hp_contains(hp_span(hunk->first, hunk->added), line) && strcmp(hunk->file, file) == 0)
            return true;
    return false;
}

uint64_t hp_old_line(const hp_edits *edits, const char *file, uint64_t true_line) {
    uint64_t line = true_line;
    HP_EACH (hunk, &edits->hunks) {
        if (strcmp(hunk->file, file) != 0)
            continue;
        if (line < hunk->first + hunk->added)
            break;
        line = line + hunk->removed - hunk->added;
    }
    return line;
}

static int compare_lines(const hp_numbered *a, const hp_numbered *b) {
    int order = strcmp(a->group, b->group);
    order = order ? order : strcmp(a->file, b->file);
    return order ? order : hp_compare(a->line, b->line);
}

static int compare_places(const void *left, const void *right) {
    const hp_numbered *a = left;
    const hp_numbered *b = right;
    int order = compare_lines(a, b);
    order = order ? order : hp_compare(a->true_line, b->true_line);
    order = order ? order : hp_compare(a->number, b->number);
    return order ? order : strcmp(a->name, b->name);
}

/* How many of the list come before this line, in the group and file of `like`. */
static size_t count_before(const hp_numbered_list *list, hp_numbered like, uint64_t line) {
    size_t first = 0;
    like.line = line;
    for (size_t end = list->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (compare_lines(&list->items[middle], &like) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

static hp_numbered_list on_lines(const hp_numbered_list *list, const hp_numbered *like,
                                 hp_range lines) {
    size_t first = count_before(list, *like, lines.start);
    size_t count = count_before(list, *like, lines.end) - first;
    return (hp_numbered_list){count ? list->items + first : NULL, count, 0};
}

/* Matches all of `old`, in order, with the unmatched ones of `new` if those are as many. */
static void match_in_order(const hp_numbered_list *old, const hp_numbered_list *new) {
    size_t candidates = 0;
    HP_EACH (one, new)
        candidates += !one->match;
    size_t next = 0;
    HP_EACH (one, new) {
        if (one->match || candidates != old->count || next == old->count)
            continue;
        one->match = &old->items[next];
        old->items[next++].match = one;
    }
    HP_EACH (one, old)
        one->is_ambiguous = !one->match && candidates;
}

/* Added lines with the same number come earlier in the source, so the last candidates count. */
static size_t match_unchanged_line(const hp_edits *edits, const hp_numbered_list *all_old,
                                   const hp_numbered_list *all_new, const hp_numbered *first) {
    hp_numbered_list old = on_lines(all_old, first, hp_span(first->line, 1));
    hp_numbered_list new = on_lines(all_new, first, hp_span(first->line, 1));
    if (new.count > old.count && hp_line_is_added(edits, first->file, first->line)) {
        new = (hp_numbered_list){new.items + new.count - old.count, old.count, 0};
        HP_EACH (one, &new)
            one->rests_on_order = !one->true_line;
    }
    match_in_order(&old, &new);
    return old.count;
}

/* How many characters the lines of an old and a new one have in common at their start. */
static size_t likeness(const hp_hunk *hunk, const hp_numbered *old, const hp_numbered *new) {
    const char *a = hp_skip_lines(hunk->old_text, old->line - hunk->first);
    const char *b = hp_skip_lines(hunk->new_text, new->line - hunk->first);
    size_t count = 0;
    a += strspn(a, " \t");
    b += strspn(b, " \t");
    while (a[count] && a[count] != '\n' && a[count] == b[count])
        count++;
    return count;
}

/* A hunk may also reorder them. That shows as a line that looks more like another's. */
static void doubt_order(const hp_hunk *hunk, const hp_numbered_list *old) {
    bool is_doubtful = false;
    HP_EACH (one, old)
        HP_EACH (other, old)
            is_doubtful |= one->match && other->match &&
                           likeness(hunk, one, other->match) > likeness(hunk, one, one->match);
    HP_EACH (one, old)
        one->is_ambiguous |= is_doubtful;
}

void hp_match_places(const hp_edits *edits, hp_numbered_list *old, hp_numbered_list *new) {
    HP_SORT(old, compare_places);
    HP_SORT(new, compare_places);
    for (size_t i = 0; i < old->count;) {
        const hp_numbered *one = &old->items[i];
        i += hp_line_is_removed(edits, one->file, one->line)
                 ? 1
                 : match_unchanged_line(edits, old, new, one);
    }
    for (size_t i = 0; i < old->count; i++) {
        const hp_numbered *one = &old->items[i];
        const hp_hunk *hunk = removing_hunk(edits, one->file, one->line);
        if (!hunk)
            continue;
        hp_numbered_list removed = on_lines(old, one, hp_span(hunk->first, hunk->removed));
        hp_numbered_list added = on_lines(new, one, hp_span(hunk->first, hunk->added));
        match_in_order(&removed, &added);
        doubt_order(hunk, &removed);
        i += removed.count - 1;
    }
}
