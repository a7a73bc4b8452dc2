#include "patch/request/relation.h"

#include "base/buffer.h"

#include <stdlib.h>
#include <string.h>

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Each mark ends with a space, and each set with a slash. */
const char *hp_join_marks(hp_arena *arena, hp_strings sets[HP_MARK_SETS]) {
    hp_buffer text = {.arena = arena};
    for (hp_strings *set = sets; set < sets + HP_MARK_SETS; set++) {
        HP_SORT(set, compare_texts);
        HP_EACH (mark, set) {
            if (mark > set->items && strcmp(mark[-1], *mark) == 0)
                continue;
            hp_put(&text, *mark, strlen(*mark));
            hp_put(&text, " ", 1);
        }
        hp_put(&text, "/", 1);
    }
    hp_put(&text, NULL, 1);
    return arena->exhausted ? "" : (const char *)text.bytes;
}

static const char *start_of(const char *marks, hp_mark_set set) {
    for (unsigned i = 0; marks && i < set; i++) {
        marks = strchr(marks, '/');
        marks = marks ? marks + 1 : NULL;
    }
    return marks ? marks : "";
}

/* The length of the mark with its space, or 0 at the end of the set. */
static size_t length_of(const char *mark) {
    size_t length = strcspn(mark, " /");
    return mark[length] == ' ' ? length + 1 : 0;
}

typedef struct {
    size_t shared, missing;
} overlap;

/* Counts the marks of the sorted set `these` that `those` has too, and those that it lacks. */
static overlap compare_sets(const char *these, const char *those) {
    overlap found = {0};
    for (size_t length = 0; (length = length_of(these)); these += length) {
        while (length_of(those) && strncmp(those, these, length) < 0)
            those += length_of(those);
        if (strncmp(those, these, length) == 0)
            found.shared++;
        else
            found.missing++;
    }
    return found;
}

/* The same diffs match by their fixes, even if later ones rewrite their lines. One diff that was
 * made of several matches by its changes. */
bool hp_marks_contain(const char *outer, const char *inner) {
    for (hp_mark_set set = HP_MARKS_OF_FIXES; set <= HP_MARKS_OF_CHANGES; set++) {
        overlap found = compare_sets(start_of(inner, set), start_of(outer, set));
        if (found.shared && !found.missing)
            return true;
    }
    return false;
}

bool hp_marks_lead_to(const char *marks, const char *build_id) {
    const char *mark = start_of(marks, HP_MARKS_OF_UPDATE);
    return length_of(mark) == strlen(build_id) + 1 && !strncmp(mark, build_id, strlen(build_id));
}

bool hp_is_upgrade(const hotpatch_patch *patch) {
    return strncmp(patch->name, HP_UPGRADE_PREFIX, strlen(HP_UPGRADE_PREFIX)) == 0 &&
           hp_is_update(patch);
}

bool hp_is_update(const hotpatch_patch *patch) {
    return length_of(start_of(patch->marks, HP_MARKS_OF_UPDATE)) > 0;
}

static bool has_any(const char *marks, hp_mark_set set) {
    return length_of(start_of(marks, set)) > 0;
}

static bool has_all(const char *outer, const char *inner, hp_mark_set set) {
    return !compare_sets(start_of(inner, set), start_of(outer, set)).missing;
}

bool hp_have_same_constructors(const char *one, const char *other) {
    const hp_mark_set set = HP_MARKS_OF_CONSTRUCTORS;
    return has_any(one, set) && has_all(one, other, set) && has_all(other, one, set);
}

/* Each was compared with the mapped build alone. Names prove nothing, since they may change too. */
const char *hp_state_conflict(const char *newer, const char *older) {
    if (has_any(older, HP_MARKS_OF_VARIABLES) && has_any(newer, HP_MARKS_OF_VARIABLES))
        return "the earlier update has added variables, and this one would start them afresh";
    if (has_any(newer, HP_MARKS_OF_TYPES) && !has_all(newer, older, HP_MARKS_OF_TYPES))
        return "the earlier update has added a type that this one changes or drops, and the "
               "process may hold objects of it";
    if (has_any(older, HP_MARKS_OF_CONSTRUCTORS) && has_any(newer, HP_MARKS_OF_CONSTRUCTORS) &&
        (!hp_have_same_constructors(newer, older) || has_any(newer, HP_MARKS_OF_VARIABLES)))
        return "the earlier update has run a constructor, and this one would have to run it again";
    return NULL;
}

static bool copies_what_is_edited(const hotpatch_patch *copier, const hotpatch_patch *editor) {
    return compare_sets(start_of(copier->marks, HP_MARKS_OF_COPIED),
                        start_of(editor->marks, HP_MARKS_OF_EDITED))
               .shared > 0;
}

/* Two patches may call one module by different names. */
static const char *entry_of(const hotpatch_site *site) {
    const char *colon = strchr(site->place, ':');
    if (strcmp(site->kind, "entry") != 0)
        return NULL;
    return colon ? colon + 1 : site->place;
}

static hp_error *list_entries(hp_arena *arena, const hotpatch_patch *patch, hp_strings *entries) {
    for (const hotpatch_site *site = patch->sites; site; site = site->next)
        if (entry_of(site))
            HP_PUSH(arena, entries, entry_of(site));
    HP_SORT(entries, compare_texts);
    return NULL;
}

/* A function that both replace, or NULL. */
static const char *shared_entry(const hotpatch_patch *one, const hotpatch_patch *other) {
    HP_SCRATCH(scratch);
    hp_strings entries = {0};
    if (!hp_succeeded(list_entries(&scratch, one, &entries)))
        return "perhaps a function";
    for (const hotpatch_site *site = other->sites; site && entries.count; site = site->next) {
        const char *entry = entry_of(site);
        if (entry && bsearch(&entry, entries.items, entries.count, sizeof entry, compare_texts))
            return entry;
    }
    return NULL;
}

static bool has_every_entry(const hotpatch_patch *outer, const hotpatch_patch *inner) {
    HP_SCRATCH(scratch);
    hp_strings entries = {0};
    bool has_each = hp_succeeded(list_entries(&scratch, outer, &entries));
    for (const hotpatch_site *site = inner->sites; site && has_each; site = site->next) {
        const char *entry = entry_of(site);
        has_each = !entry || (entries.count && bsearch(&entry, entries.items, entries.count,
                                                       sizeof entry, compare_texts));
    }
    return has_each;
}

/* Each upgrade starts from the build that is mapped, so the latest has all that still applies. One
 * that is partial must not give the old code back to a function that the earlier has fixed. */
static bool is_next_upgrade(const hotpatch_patch *newer, const hotpatch_patch *older) {
    return hp_is_upgrade(newer) && hp_is_upgrade(older) && strcmp(newer->name, older->name) == 0 &&
           (!newer->open_fixes || has_every_entry(newer, older));
}

static bool has_text(const hotpatch_text *list, const char *text) {
    while (list && strcmp(list->text, text) != 0)
        list = list->next;
    return list != NULL;
}

/* Patches of release 0.1.0 have no marks, so only their CVEs tell what they contain. */
static bool may_stack_unmarked(const hotpatch_patch *newer, const hotpatch_patch *older) {
    for (const hotpatch_text *cve = older->cves; cve; cve = cve->next)
        if (!has_text(newer->cves, cve->text))
            return false;
    return older->cves || (!newer->marks && !older->marks);
}

hp_relation hp_relate(const hotpatch_patch *newer, const hotpatch_patch *older) {
    if (!newer->is_rebuilt || !older->is_rebuilt || !newer->build_id || !older->build_id ||
        strcmp(newer->build_id, older->build_id) != 0)
        return HP_INDEPENDENT;
    if (is_next_upgrade(newer, older) || hp_marks_contain(newer->marks, older->marks))
        return HP_SUPERSEDES;
    if (hp_marks_contain(older->marks, newer->marks))
        return HP_IS_CONTAINED;
    if ((!newer->marks || !older->marks) && may_stack_unmarked(newer, older))
        return HP_INDEPENDENT;
    return copies_what_is_edited(newer, older) || copies_what_is_edited(older, newer) ||
                   shared_entry(newer, older)
               ? HP_HIDES
               : HP_INDEPENDENT;
}

const char *hp_explain_hiding(hp_arena *arena, const hotpatch_patch *newer,
                              const hotpatch_patch *older) {
    const char *entry = shared_entry(newer, older);
    const hotpatch_text *cve = older->cves;
    while (cve && has_text(newer->cves, cve->text))
        cve = cve->next;
    return hp_format(
        arena,
        "it would hide the fix of %s%s%s: %s%s, and %s was built without that fix\nBuild one patch "
        "from the diffs of both, which then takes the place of %s. --allow-hiding accepts the "
        "loss.",
        older->name, cve ? " for " : "", cve ? cve->text : "",
        entry ? "both replace "
              : "one has inlined a function that the other changes, or uses such a macro or table",
        entry ? entry : "", newer->name, older->name);
}
