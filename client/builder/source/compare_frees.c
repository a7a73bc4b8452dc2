/* Compares where two versions of the source free memory. */
#include "client/builder/source/frees.h"

#include <string.h>

static bool has_only_labels_of(const char *labels, const char *others) {
    for (size_t length = 0; *labels; labels += length) {
        length = strcspn(labels, ":") + (strchr(labels, ':') != NULL);
        if (!memmem(others, strlen(others), labels, length))
            return false;
    }
    return true;
}

/* An early exit is often reworded by a fix, so there it is enough to test the same things, unless
 * the test is plainly reversed or narrowed. */
static bool implies(const hp_free_condition *condition, const hp_free_condition *old) {
    if (condition->is_case || old->is_case)
        return condition->is_case && has_only_labels_of(condition->text, old->text);
    if (strcmp(condition->text, old->text) == 0)
        return condition->is_negated == old->is_negated;
    if (condition->is_negated && strstr(condition->text, "&&") && !strstr(old->text, "&&"))
        return false;
    return (old->is_negated || condition->is_negated) && strstr(condition->names, old->names);
}

static bool still_depends_on(const hp_free_site *site, const hp_free_condition *old) {
    HP_EACH (condition, &site->conditions)
        if (implies(condition, old))
            return true;
    return false;
}

static bool frees_the_same(const hp_free_site *old, const hp_free_site *new) {
    bool is_in_same_function = strcmp(old->function, new->function) == 0;
    if (new->kind == HP_CLEARS_UP)
        return is_in_same_function && old->kind == HP_CLEARS_UP;
    return (old->kind == HP_FREES || old->kind == new->kind) &&
           (is_in_same_function || strcmp(old->owner, new->owner) == 0);
}

/* Whether the old site would have freed whatever the new one does. */
static bool covers(const hp_free_site *old, const hp_free_site *new) {
    HP_EACH (condition, &old->conditions)
        if (!still_depends_on(new, condition))
            return false;
    return true;
}

static size_t first_with_path(const hp_free_sites *sites, const char *path) {
    size_t first = 0;
    for (size_t end = sites->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (strcmp(sites->items[middle].path, path) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* How the site goes beyond the old code, or NULL if it does not. */
static const char *excess_of(const hp_free_sites *all_old, const hp_free_site *new) {
    const char *how = new->kind == HP_CLEARS_UP ? NULL : ", which the old code did not";
    for (size_t i = first_with_path(all_old, new->path);
         i < all_old->count && strcmp(all_old->items[i].path, new->path) == 0; i++) {
        if (!frees_the_same(&all_old->items[i], new))
            continue;
        if (new->kind == HP_RESIZES || covers(&all_old->items[i], new))
            return NULL;
        if (new->kind != HP_CLEARS_UP || covers(new, &all_old->items[i]))
            how = " on a weaker condition than the old code";
    }
    return how;
}

hp_error *hp_compare_frees(hp_arena *arena, hp_free_sites *old, const hp_free_sites *new,
                           hp_strings *warnings) {
    HP_SORT(old, hp_compare_texts);
    HP_EACH (site, new) {
        const char *how = excess_of(old, site);
        if (how)
            HP_TRY(strings_add_once(
                arena, warnings,
                hp_format(arena,
                          "%s frees %s%s. If the diff changes who owns that memory, objects that "
                          "were made before the patch still share it, and it is freed twice",
                          site->function, site->shown, how)));
    }
    return NULL;
}
