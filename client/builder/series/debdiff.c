/* A debdiff of a package in quilt's format changes no source file. It adds diffs to debian/patches,
 * so its fixes are diffs within the diff. */
#include "client/builder/series/diff_text.h"
#include "client/builder/series/fixes.h"

#include <string.h>

#define PATCHES "debian/patches/"

/* The part of a unified diff that concerns one file. */
typedef struct {
    const char *path;
    const char *start, *hunks, *end;
} section;

typedef HP_VECTOR(section) sections;

static const char *path_in(hp_arena *arena, const char *header) {
    header += strlen("+++ ");
    return hp_format(arena, "%.*s", (int)strcspn(header, "\t\r\n"), header);
}

static hp_error *split(hp_arena *arena, const char *text, sections *all) {
    for (const char *line = text; *line;) {
        const char *next = hp_next_line(line);
        if (!has_prefix(line, "--- ") || !has_prefix(next, "+++ ")) {
            line = next;
            continue;
        }
        const char *path = path_in(arena, next);
        section one = {strcmp(path, "/dev/null") == 0 ? path_in(arena, line) : path, line,
                       hp_next_line(next), NULL};
        for (line = one.hunks; has_prefix(line, "@@ -");)
            line = diff_end_of_hunk(line);
        one.end = line;
        HP_PUSH(arena, all, one);
    }
    return NULL;
}

/* Its name below debian/patches, or NULL. */
static const char *patch_name(const section *one) {
    const char *found = strstr(one->path, PATCHES);
    return found && (found == one->path || found[-1] == '/') ? found + strlen(PATCHES) : NULL;
}

static const section *find_patch(const sections *all, const char *name) {
    HP_EACH (one, all)
        if (patch_name(one) && strcmp(patch_name(one), name) == 0)
            return one;
    return NULL;
}

static bool is_new_file(const section *one) {
    return has_prefix(one->hunks, "@@ -0,0 ");
}

static hp_error *list_entries(hp_arena *arena, const section *series, char sign,
                              hp_strings *names) {
    for (const char *line = series->hunks; line < series->end; line = hp_next_line(line)) {
        const char *name = *line == sign ? series_entry(arena, line + 1) : NULL;
        if (name)
            HP_PUSH(arena, names, name);
    }
    return NULL;
}

static bool has_name(const hp_strings *names, const char *name) {
    HP_EACH (known, names)
        if (strcmp(*known, name) == 0)
            return true;
    return false;
}

static hp_error *add_refused(builder *run, const char *name, const char *why, fix_list *fixes) {
    HP_TRY(fixes_add(run, name, (hp_buffer){.arena = run->arena}, true, fixes));
    fix_refuse(run->arena, &fixes->items[fixes->count - 1],
               hp_refuse("the debdiff %s; give a diff of the two patched trees instead", why));
    return NULL;
}

static hp_error *add_inner_diff(builder *run, const section *one, const char *name,
                                fix_list *fixes) {
    HP_SCRATCH(scratch);
    hp_buffer text = {.arena = &scratch};
    if (!one || !is_new_file(one))
        return add_refused(run, name, "adds it to the series, but does not hold all of it", fixes);
    for (const char *line = one->hunks; line < one->end; line = hp_next_line(line))
        if (*line == '+')
            hp_put(&text, line + 1, (size_t)(hp_next_line(line) - line - 1));
    return fixes_add(run, name, text, true, fixes);
}

/* A refresh of an older diff changes only its headers and its context. */
static bool alters_inner_changes(const section *one) {
    for (const char *line = one->hunks; line < one->end; line = hp_next_line(line))
        if (strchr("+-", line[0]) && line[1] && strchr("+-", line[1]) &&
            !has_prefix(line + 1, "+++ ") && !has_prefix(line + 1, "---") &&
            !has_prefix(line + 1, "-- "))
            return true;
    return false;
}

static hp_error *add_series_changes(builder *run, const sections *all, fix_list *fixes) {
    const section *series = find_patch(all, "series");
    hp_strings added = {0};
    hp_strings removed = {0};
    if (series) {
        HP_TRY(list_entries(run->arena, series, '+', &added));
        HP_TRY(list_entries(run->arena, series, '-', &removed));
    }
    HP_EACH (name, &removed)
        if (!has_name(&added, *name))
            HP_TRY(add_refused(run, *name, "takes it out of the series", fixes));
    HP_EACH (one, all)
        if (one != series && patch_name(one) && !is_new_file(one) && alters_inner_changes(one) &&
            has_name(&added, patch_name(one)) == has_name(&removed, patch_name(one)))
            HP_TRY(add_refused(run, patch_name(one), "rewrites this older diff", fixes));
    HP_EACH (name, &added)
        if (!has_name(&removed, *name))
            HP_TRY(add_inner_diff(run, find_patch(all, *name), *name, fixes));
    return NULL;
}

/* Whatever else it changes, such as debian/rules, is one more fix. */
static hp_error *add_remainder(builder *run, const char *name, const sections *all,
                               fix_list *fixes) {
    HP_SCRATCH(scratch);
    hp_buffer text = {.arena = &scratch};
    HP_EACH (one, all)
        if (!patch_name(one) && !has_suffix(one->path, "debian/changelog"))
            hp_put(&text, one->start, (size_t)(one->end - one->start));
    return text.size ? fixes_add(run, name, text, true, fixes) : NULL;
}

hp_error *fixes_add_debdiff(builder *run, const char *name, const char *text, fix_list *fixes,
                            bool *is_debdiff) {
    sections all = {0};
    size_t earlier = fixes->count;
    *is_debdiff = false;
    if (strstr(text, PATCHES))
        HP_TRY(split(run->arena, text, &all));
    HP_TRY(add_series_changes(run, &all, fixes));
    *is_debdiff = fixes->count > earlier;
    return *is_debdiff ? add_remainder(run, name, &all, fixes) : NULL;
}
