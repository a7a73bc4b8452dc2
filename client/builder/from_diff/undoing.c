/* A series may hold a fix and, later, its revert. The patch then has nothing of either. */
#include "client/builder/from_diff/trial.h"

#include "client/builder/series/edits.h"
#include "client/builder/series/file_roles.h"

#include <string.h>

static bool has_line(const char *text, const char *line) {
    size_t length = strcspn(line, "\n");
    for (; *text; text = hp_next_line(text))
        if (strcspn(text, "\n") == length && strncmp(text, line, length) == 0)
            return true;
    return false;
}

static bool share_a_line(const char *one, const char *other) {
    for (; *one; one = hp_next_line(one))
        if (strcspn(one, "\n") > strspn(one, " \t\r{}") && has_line(other, one))
            return true;
    return false;
}

/* diff(1) may place the same lines otherwise in the whole change, so their text counts too. */
static bool is_left_in(const edit_runs *whole, const edit_run *run, const hp_addresses *origins) {
    uint64_t before = edits_original_line(origins, run->old_line - 1);
    uint64_t last = edits_original_line(origins, run->old_line - 1 + run->removed);
    HP_EACH (other, whole)
        if ((other->old_line <= last + 1 && before < other->old_line + other->removed) ||
            share_a_line(run->new_text, other->new_text) ||
            share_a_line(run->old_text, other->old_text))
            return true;
    return false;
}

static hp_error *check_file(trial *self, const fixed_file *file, bool *is_undone) {
    fixed_file whole = trial_whole_change(self, file->path);
    edit_runs own = {0};
    edit_runs all = {0};
    hp_addresses origins = {0};
    *is_undone = false;
    if (whole.before.bytes == file->before.bytes && whole.after.bytes == file->after.bytes)
        return NULL;
    HP_TRY(edits_find_runs(&self->run, &file->before, &file->after, &own));
    HP_TRY(edits_find_runs(&self->run, &whole.before, &whole.after, &all));
    HP_TRY(edits_find_origins(&self->run, &whole.before, &file->before, &origins));
    HP_EACH (run, &own)
        if (is_left_in(&all, run, &origins))
            return NULL;
    *is_undone = true;
    return NULL;
}

hp_error *undoing_check(trial *self, fix *one) {
    one->is_undone = false;
    HP_EACH (file, &one->files) {
        if (!file->is_used || is_test_or_document(file->path))
            continue;
        HP_TRY(check_file(self, file, &one->is_undone));
        if (!one->is_undone)
            break;
    }
    for (size_t i = 0; one->is_undone && i < self->modules.count; i++)
        one->is_in_module[i] = false;
    return NULL;
}
