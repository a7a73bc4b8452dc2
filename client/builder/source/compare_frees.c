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

static hp_free_sites with_path(const hp_free_sites *sites, const char *path) {
    size_t first = first_with_path(sites, path);
    size_t end = first;
    while (end < sites->count && strcmp(sites->items[end].path, path) == 0)
        end++;
    return (hp_free_sites){end > first ? sites->items + first : NULL, end - first, 0};
}

/* Whether the site's function frees the owning object too. */
static bool is_in_destructor(const hp_free_sites *all, const hp_free_site *site) {
    hp_free_sites owners = with_path(all, "$");
    HP_EACH (one, &owners)
        if (strcmp(one->function, site->function) == 0 && strcmp(one->owner, site->owner) == 0 &&
            !one->conditions.count)
            return true;
    return false;
}

/* How the site goes beyond the old code, or NULL if it does not. */
static const char *excess_of(const hp_free_sites *all_old, const hp_free_site *new) {
    const char *how = new->kind == HP_CLEARS_UP ? NULL : ", which the old code did not";
    hp_free_sites candidates = with_path(all_old, new->path);
    /* Every object passes its destructor, whatever another function has done with the member. */
    bool is_final = new->kind == HP_FREES &&is_in_destructor(all_old, new);
    HP_EACH (old, &candidates) {
        if (!frees_the_same(old, new) || (is_final && strcmp(old->function, new->function) != 0))
            continue;
        if (old->deallocator && new->deallocator && strcmp(old->deallocator, new->deallocator) != 0)
            how = " in another way than the old code";
        else if (new->kind == HP_RESIZES || covers(old, new))
            return NULL;
        else if (new->kind != HP_CLEARS_UP || covers(new, old))
            how = " on a weaker condition than the old code";
    }
    return how;
}

static bool is_still_freed(const hp_free_sites *all_new, const hp_free_site *old) {
    hp_free_sites candidates = with_path(all_new, old->path);
    HP_EACH (new, &candidates)
        if (strcmp(old->function, new->function) == 0 || strcmp(old->owner, new->owner) == 0)
            return true;
    return false;
}

hp_error *hp_compare_frees(hp_arena *arena, hp_free_sites *old, hp_free_sites *new,
                           hp_strings *warnings) {
    HP_SORT(old, hp_compare_texts);
    HP_SORT(new, hp_compare_texts);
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
    HP_EACH (site, old)
        if (site->kind == HP_FREES && strstr(site->path, "->") && !is_still_freed(new, site))
            HP_TRY(strings_add_once(
                arena, warnings,
                hp_format(arena,
                          "%s no longer frees %s. If the diff changes who owns that memory, the "
                          "old code frees it wrongly after a revert",
                          site->function, site->shown)));
    return NULL;
}
