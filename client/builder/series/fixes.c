#include "client/builder/series/fixes.h"

#include "client/builder/series/diff_text.h"
#include "client/builder/support/files.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DIFF_SIZE (UINT64_C(64) << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r\n"

enum {
    MAX_FIXES = 2000,
    MAX_FOLDER_DEPTH = 8
};

void fix_refuse(hp_arena *arena, fix *one, hp_error *error) {
    one->state = FIX_REFUSED;
    one->why = hp_format(arena, "%s", error->message);
    hp_ignore(error);
}

static hp_error *read_text(hp_arena *arena, const char *path, hp_buffer *text) {
    const size_t mark = strlen(BYTE_ORDER_MARK);
    HP_TRY(
        file_read_up_to(arena, strcmp(path, "-") == 0 ? "/dev/stdin" : path, MAX_DIFF_SIZE, text));
    if (has_prefix((const char *)text->bytes, BYTE_ORDER_MARK)) {
        text->size -= mark;
        memmove(text->bytes, text->bytes + mark, text->size + 1);
    }
    return NULL;
}

hp_error *fixes_add(builder *run, const char *name, hp_buffer text, bool is_listed,
                    fix_list *fixes) {
    hp_arena *arena = run->arena;
    fix one = {name, hp_format(arena, "%s/%zu.diff", run->scratch, fixes->count),
               .is_listed = is_listed};
    if (fixes->count == MAX_FIXES)
        return hp_refuse("there are more than %d diffs", MAX_FIXES);
    /* Pasting tends to lose the last newline, without which patch gives up. */
    if (text.size && text.bytes[text.size - 1] != '\n')
        hp_put(&text, "\n", 1);
    text.size = hp_put(&text, NULL, 1);
    HP_TRY(hp_arena_check(text.arena));
    HP_TRY(file_write(one.path, text.bytes, text.size));
    HP_TRY(diff_read_header(arena, name, (const char *)text.bytes, &one.description, &one.cves));
    hp_error *damage = diff_check(arena, name, &text);
    if (damage)
        fix_refuse(arena, &one, damage);
    if (is_listed && !text.size) {
        one.state = FIX_NEEDLESS;
        one.why = "it is empty";
    }
    HP_PUSH(arena, fixes, one);
    return NULL;
}

static hp_error *add_listed(builder *run, const char *folder, const char *name, fix_list *fixes) {
    HP_SCRATCH(scratch);
    hp_buffer text = {0};
    HP_TRY(read_text(&scratch, *name == '/' ? name : hp_format(&scratch, "%s/%s", folder, name),
                     &text));
    return fixes_add(run, name, text, true, fixes);
}

const char *series_entry(hp_arena *arena, const char *line) {
    line += strspn(line, " \t");
    int length = (int)strcspn(line, BLANKS);
    return length && *line != '#' ? hp_format(arena, "%.*s", length, line) : NULL;
}

/* quilt takes -pN and -R after a name. The level is found by trying. */
static bool is_reversed(hp_arena *arena, const char *line) {
    return strstr(hp_format(arena, "%.*s", (int)strcspn(line, "#\n"), line), " -R");
}

static const char *folder_of(hp_arena *arena, const char *path) {
    return hp_format(arena, "%.*s.", (int)(basename(path) - path), path);
}

static hp_error *add_series(builder *run, const char *path, const char *text, fix_list *fixes) {
    hp_arena *arena = run->arena;
    size_t earlier = fixes->count;
    for (const char *line = text; *line; line = hp_next_line(line)) {
        const char *name = series_entry(arena, line);
        hp_error *error = name ? add_listed(run, folder_of(arena, path), name, fixes) : NULL;
        if (error)
            return hp_explain(error, "in the series %s", path);
        if (name && is_reversed(arena, line))
            fix_refuse(arena, &fixes->items[fixes->count - 1],
                       hp_refuse("the series applies %s in reverse (-R); turn the diff around with "
                                 "`interdiff -q %s /dev/null`",
                                 name, name));
    }
    return fixes->count > earlier ? NULL : hp_refuse("the series %s names no diff", path);
}

static bool is_series(hp_arena *arena, const char *path, const char *text) {
    const char *first = NULL;
    if (diff_has_changes(text))
        return false;
    for (const char *line = text; *line && !first; line = hp_next_line(line))
        first = series_entry(arena, line);
    return has_suffix(path, "series") ||
           (first && (strstr(first, ".patch") || strstr(first, ".diff") ||
                      file_exists(hp_format(arena, "%s/%s", folder_of(arena, path), first))));
}

static bool is_folder(hp_arena *arena, const char *path) {
    return file_exists(hp_format(arena, "%s/.", path));
}

/* A file that is named like a diff counts even if it is damaged, so that it gets a verdict. */
static bool is_diff_file(const char *path) {
    HP_SCRATCH(scratch);
    hp_buffer text = {0};
    const char *name = basename(path);
    if (has_suffix(name, "~") || has_suffix(name, ".orig") || has_suffix(name, ".rej") ||
        strstr(name, "cover-letter"))
        return false;
    return strstr(name, ".patch") || strstr(name, ".diff") ||
           (hp_succeeded(read_text(&scratch, path, &text)) &&
            diff_has_changes((const char *)text.bytes));
}

/* Numbers in names count by their value, so that 2-x comes before 10-y. */
static hp_error *list_names(hp_arena *arena, const char *folder, hp_strings *names) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    if (count < 0)
        return hp_fail_errno("cannot read %s", folder);
    HP_TRY(hp_defer(arena, free, entries));
    for (int i = 0; i < count; i++) {
        HP_TRY(hp_defer(arena, free, entries[i]));
        if (entries[i]->d_name[0] != '.')
            HP_PUSH(arena, names, entries[i]->d_name);
    }
    return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static hp_error *add_files(builder *run, const char *folder, const char *prefix, int depth,
                           fix_list *fixes) {
    hp_arena *arena = run->arena;
    hp_strings names = {0};
    if (depth > MAX_FOLDER_DEPTH)
        return hp_refuse("%s has more than %d levels of folders", folder, MAX_FOLDER_DEPTH);
    HP_TRY(list_names(arena, hp_format(arena, "%s/%s", folder, prefix), &names));
    HP_EACH (each, &names) {
        const char *name = hp_format(arena, "%s%s", prefix, *each);
        const char *path = hp_format(arena, "%s/%s", folder, name);
        if (is_folder(arena, path))
            HP_TRY(add_files(run, folder, hp_format(arena, "%s/", name), depth + 1, fixes));
        else if (is_diff_file(path))
            HP_TRY(add_listed(run, folder, name, fixes));
    }
    return NULL;
}

static hp_error *add_folder(builder *run, const char *folder, fix_list *fixes) {
    static const char *const places[] = {"series", "patches/series", "debian/patches/series"};
    size_t earlier = fixes->count;
    for (size_t i = 0; i < HP_COUNT(places); i++) {
        const char *series = hp_format(run->arena, "%s/%s", folder, places[i]);
        hp_buffer text = {0};
        if (!file_exists(series))
            continue;
        HP_TRY(read_text(run->arena, series, &text));
        return add_series(run, series, (const char *)text.bytes, fixes);
    }
    HP_TRY(add_files(run, folder, "", 0, fixes));
    return fixes->count > earlier ? NULL : hp_refuse("the folder %s holds no diff", folder);
}

hp_error *fixes_read(builder *run, fix_list *fixes) {
    HP_EACH (path, &run->diffs) {
        HP_SCRATCH(scratch);
        hp_buffer text = {0};
        bool is_debdiff = false;
        if (is_folder(&scratch, *path)) {
            HP_TRY(add_folder(run, *path, fixes));
            continue;
        }
        HP_TRY(read_text(&scratch, *path, &text));
        const char *lines = (const char *)text.bytes;
        if (is_series(&scratch, *path, lines)) {
            HP_TRY(add_series(run, *path, lines, fixes));
            continue;
        }
        HP_TRY(fixes_add_debdiff(run, *path, lines, fixes, &is_debdiff));
        if (!is_debdiff)
            HP_TRY(fixes_add(run, *path, text, false, fixes));
    }
    return NULL;
}
