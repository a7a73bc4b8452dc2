#include "client/builder/from_diff/diffs.h"

#include "client/builder/support/files.h"
#include "client/builder/workspace/compiler.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DIFF_SIZE (UINT64_C(64) << 20)

enum {
    MAX_STRIPPED_DIRECTORIES = 12,
    MAX_DESCRIPTION = 200
};

/* The first group of the pattern's first match, or NULL. Moves `text` past the match. */
static const char *find(hp_arena *arena, const char *pattern, const char **text) {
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
            has_prefix(at, "=?") ? find(arena, "=\\?UTF-8\\?q\\?([^?]*)\\?=", &rest) : NULL;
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
    const char *text = find(arena, "^Subject: *(.*(\n[ \t]+[^ \t\r\n].*)*)", &header);
    text = text ? decode_subject(arena, text) : find(arena, "^Description: *(.*)", &header);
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
         text && (number = find(arena, "CVE[-_]([0-9]{4}[-_][0-9]{4,})", &text)); ++*count) {
        const char *id = hp_format(arena, "CVE-%.4s-%s", number, number + 5);
        if (!hp_is_among(cves, id))
            HP_PUSH(arena, cves, id);
        HP_SORT(cves, hp_compare_texts);
    }
    return NULL;
}

static hp_error *read_header(builder *run, const char *name, const char *text, bool wants_cves) {
    hp_arena *arena = run->arena;
    const char *end = text;
    size_t count = 0;
    find(arena, "^(--- |diff -|Index: |\\*\\*\\* )", &end);
    const char *header = hp_format(arena, "%.*s", (int)(end - text), text);
    const char *description = find_description(arena, header);
    /* patch would take "=3D" in an added line as it stands. */
    if (find(arena, "^Content-Transfer-Encoding: *(quoted-printable)", &(const char *){header}) &&
        find(arena, "(=3D|=09|=20|=[C-F][0-9A-F]=[89AB][0-9A-F])", &end))
        return hp_refuse("the diff %s is a mail in quoted-printable; decode it with "
                         "`git mailinfo /dev/null fix.diff <MAIL`",
                         name);
    if (!run->metadata.description)
        run->metadata.description = description;
    if (!wants_cves)
        return NULL;
    HP_TRY(add_cves(arena, basename(name), &run->metadata.cves, &count));
    HP_TRY(add_cves(arena, description, &run->metadata.cves, &count));
    /* Further down, a message may mention flaws that it does not fix. */
    return count ? NULL : add_cves(arena, header, &run->metadata.cves, &count);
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

static const char *kept_diff(const builder *run, size_t index) {
    return hp_format(run->arena, "%s/%zu.diff", run->scratch, index);
}

hp_error *diffs_read(builder *run) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    bool wants_cves = !run->metadata.cves.count;
    for (size_t i = 0; i < run->diffs.count; i++) {
        const char *name = run->diffs.items[i];
        hp_buffer diff = {0};
        HP_TRY(file_read_up_to(run->arena, strcmp(name, "-") == 0 ? "/dev/stdin" : name,
                               MAX_DIFF_SIZE, &diff));
        if (!diff.size)
            return hp_refuse("the diff %s is empty", name);
        if (memchr(diff.bytes, 0, hp_min(diff.size, 64)))
            return hp_refuse("the diff %s is compressed, or in UTF-16; it must be plain text",
                             name);
        if (strstr((char *)diff.bytes, "\n\033[") && !strstr((char *)diff.bytes, "\n+++ "))
            return hp_refuse(
                "the diff %s holds a terminal's colour codes; make it with --color=never", name);
        size_t start = strncmp((char *)diff.bytes, byte_order_mark, 3) == 0 ? 3 : 0;
        HP_TRY(read_header(run, name, (char *)diff.bytes + start, wants_cves));
        /* Pasting tends to lose the last newline, without which patch gives up. */
        if (diff.bytes[diff.size - 1] != '\n')
            hp_put(&diff, "\n", 1);
        HP_TRY(file_write(kept_diff(run, i), diff.bytes + start, diff.size - start));
        hp_put(&diff, NULL, 1);
        HP_TRY(check_hunks(name, (char *)diff.bytes + start));
    }
    return NULL;
}

typedef struct {
    int stripped;
    const char *tolerance;
    int code;
    size_t failures;
    const char *said;
} attempt;

static size_t count_of(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static hp_error *run_patch(workspace *space, const char *diff, const char *mode, attempt *one) {
    hp_arena *arena = space->run->arena;
    job tool = {.directory = space->stage, .log = scratch_path(space->run, "log")};
    hp_buffer said = {0};
    APPEND(arena, &tool.settings, "LC_ALL=C", "QUOTING_STYLE=literal");
    APPEND(arena, &tool.arguments, "patch", "--batch", "--forward", "--get=0", "--reject-file=-",
           one->tolerance, hp_format(arena, "--strip=%d", one->stripped), "--backup", mode,
           "--input", diff);
    HP_TRY(job_run(&tool));
    if (tool.code > 2)
        return job_check(&tool, "running patch");
    HP_TRY(file_read(arena, tool.log, &said));
    one->code = tool.code;
    one->said = (const char *)said.bytes;
    one->failures = 1000 * count_of(one->said, "can't find file") +
                    count_of(one->said, "FAILED at") + (tool.code != 0);
    return NULL;
}

/* Whether the attempt patches a file that exists. A new file proves nothing, since it fits any -p.
 */
static bool names_existing_file(const workspace *space, const attempt *one) {
    hp_arena *arena = space->run->arena;
    const char *said = one->said;
    for (const char *name = NULL; (name = find(arena, "^checking file (.*)", &said));)
        if (file_exists(hp_format(arena, "%s/%s", space->stage, name)))
            return true;
    return false;
}

/* Finds the -p level, and the treatment of line ends, with which the fewest hunks fail. */
static hp_error *choose_options(workspace *space, const char *diff, attempt *best) {
    *best = (attempt){1, "--no-backup-if-mismatch", .failures = SIZE_MAX, .said = ""};
    for (int i = 0; i <= MAX_STRIPPED_DIRECTORIES && best->failures >= 1000; i++) {
        attempt one = {i < 2 ? 1 - i : i, .tolerance = best->tolerance, .said = ""};
        HP_TRY(run_patch(space, diff, "--dry-run", &one));
        if (one.failures < best->failures)
            *best = one;
    }
    /* Stripped of its directory, lib/util.c may have been taken for another util.c. */
    attempt whole = {0, .tolerance = best->tolerance, .said = ""};
    if (best->stripped == 1) {
        HP_TRY(run_patch(space, diff, "--dry-run", &whole));
        if (whole.failures <= best->failures && names_existing_file(space, &whole))
            *best = whole;
    }
    attempt exact = {best->stripped, .tolerance = "--binary", .said = ""};
    if (best->failures)
        HP_TRY(run_patch(space, diff, "--dry-run", &exact));
    if (best->failures && exact.failures < best->failures)
        *best = exact;
    return NULL;
}

hp_error *diffs_apply(workspace *space, hp_strings *touched) {
    builder *run = space->run;
    hp_arena *arena = run->arena;
    const char *backups = scratch_path(run, "touched");
    HP_TRY(directory_make(backups));
    for (size_t i = 0; i < run->diffs.count; i++) {
        const char *name = run->diffs.items[i];
        attempt chosen;
        HP_TRY(choose_options(space, kept_diff(run, i), &chosen));
        HP_TRY(run_patch(space, kept_diff(run, i), hp_format(arena, "--prefix=%s/", backups),
                         &chosen));
        if (strstr(chosen.said, "Only garbage"))
            return hp_refuse("%s does not apply: patch finds no diff in it", name);
        if (chosen.code)
            return hp_refuse(
                "%s does not apply to %s%s:\n%.*s", name, run->source_directory,
                strstr(chosen.said, "previously applied") ? ", which seems to have it already" : "",
                (int)hp_min(strlen(chosen.said) - has_suffix(chosen.said, "\n"), 2000),
                chosen.said);
        if (strstr(chosen.said, "with fuzz"))
            HP_PUSH(
                arena, &run->summary.warnings,
                hp_format(arena,
                          "%s applies only with fuzz: some of its context is not in this source",
                          name));
    }
    return directory_list(arena, backups, touched);
}

static hp_error *find_origins(const builder *run, const char *old, const char *new,
                              hp_addresses *origins) {
    job tool = {.log = scratch_path(run, "log")};
    hp_buffer list = {0};
    APPEND(run->arena, &tool.arguments, "diff", "--text", "--unchanged-line-format=%dn ",
           "--old-line-format=", "--new-line-format=0 ", "--", old, new);
    HP_TRY(job_run(&tool));
    if (tool.code > 1)
        return job_check(&tool, "running diff");
    HP_TRY(file_read(run->arena, tool.log, &list));
    for (char *at = (char *)list.bytes; *at && strchr(at, ' '); at = strchr(at, ' ') + 1)
        HP_PUSH(run->arena, origins, strtoul(at, NULL, 10));
    return NULL;
}

/* Replaces the file and each copy of it, since a build may compile a copy that it has made. */
static hp_error *replace_copies(const workspace *space, const hp_strings *files, const char *name,
                                const hp_buffer *text, const hp_buffer *replacement) {
    HP_EACH (file, files) {
        HP_SCRATCH(scratch);
        hp_buffer found = {0};
        if (strcmp(basename(*file), name) != 0)
            continue;
        const char *path = hp_format(&scratch, "%s/%s", space->stage, *file);
        HP_TRY(file_read(&scratch, path, &found));
        if (found.size == text->size && memcmp(found.bytes, text->bytes, text->size) == 0)
            HP_TRY(file_write(path, replacement->bytes, replacement->size));
    }
    return NULL;
}

hp_error *diffs_keep_line_numbers(workspace *space, const hp_strings *touched, hp_edits *edits) {
    hp_arena *arena = space->run->arena;
    hp_strings built = {0};
    HP_TRY(directory_list(arena, space->stage, &built));
    HP_EACH (file, touched) {
        const char *old_path = hp_format(arena, "%s/%s", space->source, *file);
        const char *new_path = hp_format(arena, "%s/%s", space->stage, *file);
        hp_buffer old = {0};
        hp_buffer new = {0};
        hp_buffer numbered = {.arena = arena};
        hp_addresses origins = {0};
        if (!(language_of(*file) || is_header(*file)) || !file_exists(old_path) ||
            !file_exists(new_path))
            continue;
        HP_TRY(file_read(arena, old_path, &old));
        HP_TRY(file_read(arena, new_path, &new));
        HP_TRY(find_origins(space->run, old_path, new_path, &origins));
        HP_TRY(hp_list_edits(arena, *file, (const char *)old.bytes, (const char *)new.bytes,
                             &origins, edits));
        hp_keep_line_numbers((const char *)new.bytes, &origins, &numbered);
        HP_TRY(replace_copies(space, &built, basename(*file), &new, &numbered));
    }
    return NULL;
}
