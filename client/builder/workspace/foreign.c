#include "client/builder/workspace/foreign.h"

#include "client/builder/objects/rebuild.h"
#include "client/builder/support/files.h"

#include <string.h>

static hp_error *add_object(hp_arena *arena, const hp_archive_member *file, const char *name,
                            foreign_objects *all) {
    HP_SCRATCH(scratch);
    hp_buffer aligned = {.arena = &scratch};
    hp_unit object = {0};
    SHA2_CTX hash;
    hp_put(&aligned, file->bytes, file->size);
    HP_TRY(hp_arena_check(&scratch));
    if (!hp_succeeded(hp_unit_read(&scratch, aligned.bytes, aligned.size, &object)))
        return NULL;
    HP_EACH (symbol, &object.symbols)
        if (strncmp(symbol->name, HP_MARK_PREFIX, strlen(HP_MARK_PREFIX)) == 0)
            return NULL;
    SHA256Init(&hash);
    SHA256Update(&hash, file->bytes, file->size);
    const char *digest = hash_finish(arena, &hash);
    const char *path = hp_format(arena, file->name ? "%s(%s)" : "%s", name, file->name);
    HP_EACH (symbol, &object.symbols) {
        const char *own = hp_format(arena, "%s", symbol->name);
        if (symbol->is_global)
            HP_PUSH(arena, all,
                    (foreign_object){digest, path, symbol->section ? own : "",
                                     symbol->section ? "" : own});
    }
    return NULL;
}

hp_error *foreign_add(hp_arena *arena, const char *path, const char *name, foreign_objects *all) {
    HP_SCRATCH(scratch);
    hp_buffer bytes = {0};
    hp_archive_members members = {0};
    if (!hp_succeeded(file_read(&scratch, path, &bytes)))
        return NULL;
    HP_TRY(hp_list_members(&scratch, &bytes, &members));
    HP_EACH (member, &members)
        HP_TRY(add_object(arena, member, name, all));
    return NULL;
}

hp_error *foreign_save(const foreign_objects *all, const char *path) {
    HP_SCRATCH(scratch);
    hp_strings list = {0};
    HP_EACH (one, all)
        APPEND(&scratch, &list, one->hash, one->path, one->global, one->used);
    return file_write_list(path, &list);
}

hp_error *foreign_load(hp_arena *arena, const char *path, foreign_objects *all) {
    hp_strings list = {0};
    HP_TRY(file_read_list(arena, path, &list));
    for (size_t i = 0; i + 3 < list.count; i += 4)
        HP_PUSH(arena, all,
                (foreign_object){list.items[i], list.items[i + 1], list.items[i + 2],
                                 list.items[i + 3]});
    return NULL;
}
