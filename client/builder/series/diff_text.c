#include "client/builder/series/diff_text.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DESCRIPTION = 200
};

const char *find_match(hp_arena *arena, const char *pattern, const char **text) {
    regex_t compiled;
    regmatch_t found[2];
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE | REG_ICASE) != 0)
        return NULL;
    bool matches = regexec(&compiled, *text, HP_COUNT(found), found, 0) == 0;
    regfree(&compiled);
    if (!matches)
        return NULL;
    const char *group =
        hp_format(arena, "%.*s", (int)(found[1].rm_eo - found[1].rm_so), *text + found[1].rm_so);
    *text += found[0].rm_eo;
    return group;
}

/* git writes a subject that is not ASCII as "=?UTF-8?q?Gr=C3=B6=C3=9Fe?=", cut at any letter. */
static const char *decode_subject(hp_arena *arena, const char *subject) {
    hp_buffer text = {.arena = arena};
    for (const char *at = subject; *at;) {
        const char *rest = at;
        const char *word =
            has_prefix(at, "=?") ? find_match(arena, "=\\?UTF-8\\?q\\?([^?]*)\\?=", &rest) : NULL;
        if (!word) {
            hp_put(&text, at++, 1);
            continue;
        }
        for (; *word; word++) {
            char letter = (char)(*word == '_' ? ' ' : *word);
            if (*word == '=' && word[1] && word[2]) {
                letter = (char)strtoul((char[]){word[1], word[2], 0}, NULL, 16);
                word += 2;
            }
            hp_put(&text, &letter, 1);
        }
        at = rest + strspn(rest, " \t\r\n");
        at = has_prefix(at, "=?") ? at : rest;
    }
    hp_put(&text, NULL, 1);
    return (const char *)text.bytes;
}

/* A mail's subject, which may be folded, or the first line of Debian's Description field. */
static const char *find_description(hp_arena *arena, const char *header) {
    const char *text = find_match(arena, "^Subject: *(.*(\n[ \t]+[^ \t\r\n].*)*)", &header);
    text = text ? decode_subject(arena, text) : find_match(arena, "^Description: *(.*)", &header);
    while (text && *text == '[' && strchr(text, ']'))
        text = strchr(text, ']') + 1 + strspn(strchr(text, ']') + 1, " ");
    const char *words = "";
    for (; text && *(text += strspn(text, " \t\r\n")) && strlen(words) < MAX_DESCRIPTION;
         text += strcspn(text, " \t\r\n"))
        words = hp_format(arena, "%s %.*s", words,
                          (int)hp_min(strcspn(text, " \t\r\n"), MAX_DESCRIPTION), text);
    return *words ? words + 1 : NULL;
}

static hp_error *add_cves(hp_arena *arena, const char *text, hp_strings *cves, size_t *count) {
    for (const char *number = NULL;
         text && (number = find_match(arena, "CVE[-_]([0-9]{4}[-_][0-9]{4,})", &text)); ++*count) {
        const char *id = hp_format(arena, "CVE-%.4s-%s", number, number + 5);
        if (!hp_is_among(cves, id))
            HP_PUSH(arena, cves, id);
        HP_SORT(cves, hp_compare_texts);
    }
    return NULL;
}

static const char *header_of(hp_arena *arena, const char *text) {
    const char *end = text;
    find_match(arena, "^(--- |diff -|Index: |\\*\\*\\* )", &end);
    return hp_format(arena, "%.*s", (int)(end - text), text);
}

hp_error *diff_read_header(hp_arena *arena, const char *name, const char *text,
                           const char **description, hp_strings *cves) {
    const char *header = header_of(arena, text);
    size_t count = 0;
    *description = find_description(arena, header);
    HP_TRY(add_cves(arena, basename(name), cves, &count));
    HP_TRY(add_cves(arena, *description, cves, &count));
    /* Further down, a message may mention flaws that it does not fix. */
    return count ? NULL : add_cves(arena, header, cves, &count);
}

/* The number of lines in a hunk's range, such as "-12,7" or "+12". */
static long lines_in_range(const char *range) {
    range += 1 + strspn(range + 1, "0123456789");
    return *range == ',' ? strtol(range + 1, NULL, 10) : 1;
}

/* patch ends a hunk by its counts. It passes over a stray line there in silence, and over the
 * file's further hunks, so that part of a fix would be taken for all of it. */
static hp_error *check_hunks(const char *name, const char *text) {
    long old = 0;
    long new = 0;
    bool follows_hunk = false;
    bool is_cut_off = false;
    size_t number = 1;
    for (const char *line = text; *line; line = hp_next_line(line), number++) {
        bool is_hunk = has_prefix(line, "@@ -") && strchr(line, '+');
        bool is_change = *line == '+' || (*line == '-' && line[1] != '-');
        if (old > 0 || new > 0 || *line == '\\') {
            old -= *line != '+' && *line != '\\';
            new -= *line != '-' && *line != '\\';
            continue;
        }
        if (is_hunk ? is_cut_off : is_change && follows_hunk && !has_prefix(line, "+++ "))
            return hp_refuse("the diff %s is damaged: patch would leave out line %zu, since the "
                             "hunk before it is longer than its @@ line says",
                             name, number);
        old = is_hunk ? lines_in_range(line + 3) : 0;
        new = is_hunk ? lines_in_range(strchr(line, '+')) : 0;
        is_cut_off = !is_hunk && (is_cut_off || follows_hunk) && !has_prefix(line, "+++ ");
        follows_hunk = is_hunk || (follows_hunk && *line == ' ');
    }
    return NULL;
}

const char *diff_end_of_hunk(const char *hunk) {
    const char *line = hp_next_line(hunk);
    const char *plus = memchr(hunk, '+', (size_t)(line - hunk));
    long old = lines_in_range(hunk + strlen("@@ "));
    long new = plus ? lines_in_range(plus) : 0;
    for (; *line && (old > 0 || new > 0 || *line == '\\'); line = hp_next_line(line)) {
        old -= *line != '+' && *line != '\\';
        new -= *line != '-' && *line != '\\';
    }
    return line;
}

bool diff_has_changes(const char *text) {
    for (const char *line = text; *line; line = hp_next_line(line))
        if (has_prefix(line, "@@ -") || has_prefix(line, "***************") ||
            has_prefix(line, "diff -"))
            return true;
    return false;
}

hp_error *diff_check(hp_arena *arena, const char *name, const hp_buffer *diff) {
    const char *text = (const char *)diff->bytes;
    if (!diff->size)
        return hp_refuse("the diff %s is empty", name);
    if (memchr(text, 0, hp_min(diff->size, 64)))
        return hp_refuse("the diff %s is compressed, or in UTF-16; it must be plain text", name);
    if (strstr(text, "\n\033[") && !strstr(text, "\n+++ "))
        return hp_refuse("the diff %s holds a terminal's colour codes; make it with --color=never",
                         name);
    const char *header = header_of(arena, text);
    const char *body = text + strlen(header);
    /* patch would take "=3D" in an added line as it stands. */
    if (find_match(arena, "^Content-Transfer-Encoding: *(quoted-printable)", &header) &&
        find_match(arena, "(=3D|=09|=20|=[C-F][0-9A-F]=[89AB][0-9A-F])", &body))
        return hp_refuse("the diff %s is a mail in quoted-printable; decode it with "
                         "`git mailinfo /dev/null fix.diff <MAIL`",
                         name);
    return check_hunks(name, text);
}
