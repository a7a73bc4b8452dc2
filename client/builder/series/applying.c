#include "client/builder/series/applying.h"

#include "client/builder/series/diff_text.h"
#include "client/builder/series/file_roles.h"
#include "client/builder/support/files.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NO_BREAK_SPACE "\xc2\xa0"

enum {
    MAX_STRIPPED_DIRECTORIES = 12,
    MAX_QUOTED = 2000
};

typedef struct {
    int stripped;
    const char *tolerance;
    bool is_reversed;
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
    if (one->is_reversed)
        APPEND(arena, &tool.arguments, "--reverse", "--fuzz=0");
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
    for (const char *name = NULL; (name = find_match(arena, "^checking file (.*)", &said));)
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

/* Takes the fix out of the copy on the stage, if all of it is there. */
static hp_error *try_reversing(workspace *space, const fix *one, bool is_dry, bool *fits) {
    const char *backups = scratch_path(space->run, "reversed");
    *fits = false;
    for (int stripped = 1; stripped >= 0 && !*fits; stripped--) {
        attempt back = {stripped, "--no-backup-if-mismatch", .is_reversed = true, .said = ""};
        HP_TRY(run_patch(space, one->path, "--dry-run", &back));
        *fits = back.code == 0 && strstr(back.said, "checking file");
        if (*fits && !is_dry)
            HP_TRY(run_patch(space, one->path,
                             hp_format(space->run->arena, "--prefix=%s/", backups), &back));
    }
    return NULL;
}

static hp_error *read_quilts_list(const workspace *space, hp_strings *applied) {
    hp_arena *arena = space->run->arena;
    const char *path = hp_format(arena, "%s/.pc/applied-patches", space->source);
    hp_buffer text = {0};
    if (!file_exists(path))
        return NULL;
    HP_TRY(file_read(arena, path, &text));
    for (const char *line = (const char *)text.bytes; *line; line = hp_next_line(line))
        HP_PUSH(arena, applied, hp_format(arena, "%.*s", (int)strcspn(line, "\r\n"), line));
    HP_SORT(applied, hp_compare_texts);
    return NULL;
}

static void note_present(fix *one) {
    one->state = FIX_NEEDLESS;
    one->why = "the source has it already";
}

/* The last comes out first, since it may have rewritten the lines of earlier ones. */
hp_error *fixes_find_present(workspace *space, fix_list *fixes) {
    hp_strings applied = {0};
    HP_TRY(read_quilts_list(space, &applied));
    for (size_t i = fixes->count; i-- > 0;) {
        fix *one = &fixes->items[i];
        if (!one->is_listed || one->state != FIX_UNDECIDED)
            continue;
        if (!space->staged)
            HP_TRY(workspace_copy(space, "reversed"));
        HP_TRY(try_reversing(space, one, false, &one->may_be_present));
        if (one->may_be_present && hp_is_among(&applied, one->name))
            note_present(one);
    }
    workspace_discard(space);
    directory_remove(scratch_path(space->run, "reversed"));
    return NULL;
}

/* Web pages and mail programs turn blanks into no-break spaces. */
static hp_error *write_with_plain_spaces(const char *from, const char *to) {
    HP_SCRATCH(scratch);
    hp_buffer text = {0};
    hp_buffer plain = {.arena = &scratch};
    HP_TRY(file_read(&scratch, from, &text));
    for (const char *at = (const char *)text.bytes; *at;) {
        bool is_space = has_prefix(at, NO_BREAK_SPACE);
        hp_put(&plain, is_space ? " " : at, 1);
        at += is_space ? strlen(NO_BREAK_SPACE) : 1;
    }
    HP_TRY(hp_arena_check(&scratch));
    return file_write(to, plain.bytes, plain.size);
}

static hp_error *explain_misfit(workspace *space, const fix *one, const attempt *failed) {
    const builder *run = space->run;
    const char *said = failed->said;
    const char *plain = scratch_path(run, "plain.diff");
    attempt lenient = {failed->stripped, "--ignore-whitespace", .said = ""};
    if (strstr(said, "Only garbage"))
        return hp_refuse("%s does not apply: patch finds no diff in it", one->name);
    HP_TRY(write_with_plain_spaces(one->path, plain));
    HP_TRY(run_patch(space, plain, "--dry-run", &lenient));
    const char *cause = "";
    if (strstr(said, "previously applied"))
        cause = ", which seems to have it already";
    else if (strstr(said, "different line endings"))
        cause = ", whose white space differs from the diff's: one has CRLF line ends";
    else if (lenient.code == 0)
        cause = ", only because its white space differs, as it does after a copy from a mail or a "
                "web page; get the original, or apply it with `patch -l` and make a new diff";
    return hp_refuse("%s does not apply to %s%s:\n%.*s", one->name, run->source_directory, cause,
                     (int)hp_min(strlen(said) - has_suffix(said, "\n"), MAX_QUOTED), said);
}

/* patch leaves an empty backup for a file that it creates. */
static hp_error *undo(const workspace *space, const char *backups, const hp_strings *files) {
    HP_EACH (file, files) {
        HP_SCRATCH(scratch);
        hp_buffer old = {0};
        const char *backup = hp_format(&scratch, "%s/%s", backups, *file);
        const char *path = hp_format(&scratch, "%s/%s", space->stage, *file);
        HP_TRY(file_read(&scratch, backup, &old));
        if (!old.size && !file_exists(hp_format(&scratch, "%s/%s", space->source, *file))) {
            unlink(path);
            continue;
        }
        /* patch removes the folders that it empties. */
        for (const char *at = path + strlen(space->stage); (at = strchr(at + 1, '/'));)
            HP_TRY(directory_make(hp_format(&scratch, "%.*s", (int)(at - path), path)));
        if (rename(backup, path) != 0)
            return hp_fail_errno("cannot restore %s", path);
    }
    return NULL;
}

static hp_error *keep_files(const workspace *space, const char *backups, const hp_strings *files,
                            fix *one) {
    hp_arena *arena = space->run->arena;
    HP_EACH (file, files) {
        const char *path = hp_format(arena, "%s/%s", space->stage, *file);
        fixed_file kept = {.path = *file};
        HP_TRY(file_read(arena, hp_format(arena, "%s/%s", backups, *file), &kept.before));
        HP_TRY(file_read(arena, file_exists(path) ? path : "/dev/null", &kept.after));
        HP_PUSH(arena, &one->files, kept);
    }
    return NULL;
}

static bool has_fuzz_that_matters(hp_arena *arena, const char *said) {
    static const char start[] = "patching file ";
    bool matters = true;
    for (const char *line = said; *line; line = hp_next_line(line)) {
        const char *text = hp_format(arena, "%.*s", (int)strcspn(line, "\n"), line);
        if (has_prefix(text, start))
            matters = !is_test_or_document(text + strlen(start));
        if (matters && strstr(text, "with fuzz"))
            return true;
    }
    return false;
}

hp_error *fix_apply(workspace *space, fix *one) {
    hp_arena *arena = space->run->arena;
    const char *backups = scratch_path(space->run, "touched");
    attempt chosen = {one->stripped, one->tolerance, .said = ""};
    hp_strings files = {0};
    *one = (fix){one->name,      one->path,           one->description,   one->cves,
                 one->is_listed, one->may_be_present, .state = one->state};
    directory_remove(backups);
    HP_TRY(directory_make(backups));
    if (!chosen.tolerance)
        HP_TRY(choose_options(space, one->path, &chosen));
    HP_TRY(run_patch(space, one->path, hp_format(arena, "--prefix=%s/", backups), &chosen));
    HP_TRY(directory_list(arena, backups, &files));
    if (chosen.code == 0) {
        one->stripped = chosen.stripped;
        one->tolerance = chosen.tolerance;
        one->has_fuzz = has_fuzz_that_matters(arena, chosen.said);
        return keep_files(space, backups, &files, one);
    }
    HP_TRY(undo(space, backups, &files));
    bool is_present = one->may_be_present;
    if (one->is_listed && !is_present)
        HP_TRY(try_reversing(space, one, true, &is_present));
    if (!is_present)
        return explain_misfit(space, one, &chosen);
    note_present(one);
    return NULL;
}
