#include "client/builder/from_c/modules.h"

#include "client/builder/support/files.h"
#include "client/builder/workspace/libraries.h"
#include "process/process.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static hp_error *find_needed(const builder *run, hp_module_files *files) {
    hp_arena *arena = run->arena;
    library_list list = {0};
    HP_TRY(libraries_list(run, &list));
    HP_EACH (one, &list) {
        hp_module_file library = {one->path, NULL};
        if (hp_succeeded(file_open_image(arena, library.path, &library.image)))
            HP_PUSH(arena, files, library);
    }
    return NULL;
}

static bool has_build(const hp_module_files *files, const hp_image *image) {
    HP_EACH (file, files)
        if (*image->build_id && strcmp(file->image->build_id, image->build_id) == 0)
            return true;
    return false;
}

static hp_error *add_mapped(const hp_process *process, const hp_mapping *mapping,
                            hp_module_files *files, hp_strings *unreadable) {
    hp_arena *arena = process->arena;
    const char *mark = strstr(mapping->path, " (deleted)");
    size_t length = mark ? (size_t)(mark - mapping->path) : strlen(mapping->path);
    hp_module_file library = {hp_format(arena, "%.*s", (int)length, mapping->path), NULL};
    bool is_certain = false;
    int fd = hp_open_mapped_file(process, mapping, &is_certain);
    if (fd < 0) {
        APPEND(arena, unreadable, mapping->path);
        return NULL;
    }
    bool is_elf = hp_succeeded(hp_image_open(arena, fd, &library.image));
    close(fd);
    if (is_elf && !has_build(files, library.image))
        HP_PUSH(arena, files, library);
    return NULL;
}

/* The process may have loaded more since its start, and an upgrade may have replaced the files.
 * This opens none of its memory, which Yama would forbid. */
static hp_error *find_mapped(const builder *run, hp_module_files *files, hp_strings *unreadable) {
    hp_arena *arena = run->arena;
    const char *path = run->target_path;
    const char *directory = hp_format(arena, "%.*s", (int)(strrchr(path, '/') - path), path);
    hp_process process = {
        .arena = arena, .directory = open(directory, O_PATH | O_CLOEXEC), .memory = -1};
    char *text = NULL;
    if (process.directory < 0)
        return hp_fail_errno("cannot open %s", directory);
    HP_TRY(hp_defer_close(arena, process.directory));
    HP_TRY(hp_read_text(arena, process.directory, "maps", &text, NULL));
    HP_TRY(hp_parse_mappings(arena, text, &process.mappings));
    /* Libraries are mapped downwards, so this is about the order in which they are searched. */
    const char *previous = "";
    for (size_t i = process.mappings.count; i-- > 0;) {
        const hp_mapping *mapping = &process.mappings.items[i];
        if (!(mapping->protection & PROT_EXEC) || *mapping->path != '/' ||
            strcmp(mapping->path, previous) == 0)
            continue;
        previous = mapping->path;
        HP_TRY(add_mapped(&process, mapping, files, unreadable));
    }
    return NULL;
}

hp_error *modules_find_libraries(const builder *run, hp_module_files *files,
                                 hp_strings *unreadable) {
    return fnmatch("/proc/[0-9]*/exe", run->target_path, FNM_PATHNAME) == 0
               ? find_mapped(run, files, unreadable)
               : find_needed(run, files);
}
