/* Edits of the sources on the stage, after they have been built. */
#include "client/builder/from_diff/trial.h"

#include "client/builder/series/edits.h"
#include "client/builder/support/files.h"

#include <string.h>

hp_error *stage_replace(const trial *self, const char *file, const hp_buffer *text) {
    HP_SCRATCH(scratch);
    const char *stage = self->base->space.stage;
    const char *own = hp_format(&scratch, "%s/%s", stage, file);
    hp_buffer present = {0};
    if (!file_exists(own))
        return NULL;
    HP_TRY(file_read(&scratch, own, &present));
    HP_EACH (other, &self->built) {
        hp_buffer found = {0};
        if (strcmp(basename(*other), basename(file)) != 0)
            continue;
        const char *path = hp_format(&scratch, "%s/%s", stage, *other);
        HP_TRY(file_read(&scratch, path, &found));
        if (found.size == present.size && memcmp(found.bytes, present.bytes, found.size) == 0)
            HP_TRY(file_write(path, text->bytes, text->size));
    }
    return NULL;
}

hp_error *stage_keep_line_numbers(trial *self) {
    hp_arena *arena = &self->arena;
    const workspace *space = &self->base->space;
    HP_EACH (file, &self->touched) {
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
        HP_TRY(edits_find_origins(&self->run, &old, &new, &origins));
        HP_TRY(hp_list_edits(arena, *file, (const char *)old.bytes, (const char *)new.bytes,
                             &origins, &self->edits));
        hp_keep_line_numbers((const char *)new.bytes, &origins, &numbered);
        HP_TRY(stage_replace(self, *file, &numbered));
    }
    return NULL;
}
