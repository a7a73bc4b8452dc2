#include "client/builder/source/lines.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static bool is_continued(const char *line, const char *end) {
    while (end > line && isspace((unsigned char)end[-1]))
        end--;
    return end > line && end[-1] == '\\';
}

void hp_keep_line_numbers(const char *new_text, const hp_addresses *origins, hp_buffer *numbered) {
    /* A generated file numbers its own lines. */
    bool is_numbered = has_prefix(new_text, "#line") || strstr(new_text, "\n#line");
    bool has_shifted = false;
    bool continues = false;
    const char *line = new_text;
    for (size_t i = 0; *line; i++) {
        const char *end = hp_next_line(line);
        uint64_t origin = i < origins->count ? origins->items[i] : 0;
        char first = line[strspn(line, " \t\r")];
        has_shifted |= origin && origin != i + 1;
        /* Every line gets a directive, since one within a comment or an #if may have no effect. But
         * none may come between the name of a macro and its arguments. */
        if (has_shifted && origin && !is_numbered && !continues && first != '(' && first != '\n') {
            char directive[32];
            hp_put(numbered, directive,
                   (size_t)snprintf(directive, sizeof directive, "#line %zu\n", (size_t)origin));
        }
        hp_put(numbered, line, (size_t)(end - line));
        continues = is_continued(line, end);
        line = end;
    }
}

static hp_error *list_edited_lines(hp_arena *arena, const char *file, const char *old_text,
                                   const hp_addresses *origins, hp_edits *edits) {
    hp_edited_line edit = {file, 0, 0};
    const char *line = old_text;
    for (size_t next = 0; *line; line = hp_next_line(line)) {
        size_t first = next;
        while (next < origins->count && !origins->items[next])
            next++;
        bool is_kept = next < origins->count && origins->items[next] == edit.line + 1;
        if (is_kept && next > first)
            HP_PUSH(arena, &edits->lines, edit);
        edit.line++;
        next += is_kept;
        if (!is_kept)
            HP_PUSH(arena, &edits->lines, edit);
        else if (*line == '}')
            edit.earliest = edit.line + 1;
    }
    return NULL;
}

const char *hp_skip_lines(const char *text, uint64_t count) {
    for (; count; count--)
        text = hp_next_line(text);
    return text;
}

hp_error *hp_list_edits(hp_arena *arena, const char *path, const char *old_text,
                        const char *new_text, const hp_addresses *origins, hp_edits *edits) {
    hp_hunk hunk = {basename(path), .first = 1, .old_text = old_text, .new_text = new_text};
    uint64_t old_end = 1;
    for (const char *line = old_text; *line; line = hp_next_line(line))
        old_end++;
    for (size_t i = 0; i <= origins->count; i++, new_text = hp_next_line(new_text)) {
        uint64_t origin = i < origins->count ? origins->items[i] : old_end;
        if (!origin) {
            const char *text = new_text + strspn(new_text, " \t");
            HP_PUSH(arena, &edits->added,
                    (hp_added_line){path, i + 1,
                                    hp_format(arena, "%.*s", (int)strcspn(text, "\r\n"), text)});
            hunk.added++;
            continue;
        }
        hunk.removed = origin - hunk.first;
        if (hunk.removed || hunk.added)
            HP_PUSH(arena, &edits->hunks, hunk);
        hunk = (hp_hunk){hunk.file, .first = origin + 1,
                         .old_text = hp_skip_lines(hunk.old_text, hunk.removed + 1),
                         .new_text = hp_next_line(new_text)};
    }
    return list_edited_lines(arena, basename(path), old_text, origins, edits);
}

/* Skips white space, digits and line markers. */
static const char *next_significant(const char *at, bool is_line_start) {
    for (;;) {
        if (is_line_start && at[0] == '#' && at[1] == ' ')
            at = strchrnul(at, '\n');
        if (!isspace((unsigned char)*at) && !isdigit((unsigned char)*at))
            return at;
        is_line_start = *at++ == '\n';
    }
}

bool hp_differ_in_numbers_only(const char *a, const char *b) {
    for (bool is_first = true;; a++, b++, is_first = false) {
        a = next_significant(a, is_first);
        b = next_significant(b, is_first);
        if (*a != *b || !*a)
            return *a == *b;
    }
}
