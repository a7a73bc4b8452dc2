/* Finds a module's debug information: in a file that the user gave, in the module itself, by its
 * build ID, or by its debuglink. A path that comes from the target is opened in the target's root.
 */
#include "base/debug.h"
#include "elf/debug_links.h"
#include "program/program.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

hp_error *hp_program_add_debug_file(hp_program *program, int fd) {
    hp_image *image = NULL;
    hp_error *error = hp_image_open(program->arena, fd, &image);
    if (error)
        return hp_explain(error, "cannot use the debug file");
    bool is_of_use = hp_is_alternate_file(image);
    HP_EACH (module, &program->modules)
        is_of_use |= *image->build_id && strcmp(module->image->build_id, image->build_id) == 0;
    if (!is_of_use)
        return hp_refuse("the debug file is for another build: no module of the process has its "
                         "build ID (%s)",
                         *image->build_id ? image->build_id : "it has none");
    HP_PUSH(program->arena, &program->debug_files, image);
    return NULL;
}

typedef int opener(const hp_process *process, const char *path);

typedef struct {
    hp_image *image;  /* NULL if none was found */
    opener *open;     /* hp_open_in_root or hp_open_on_host */
    const char *path; /* with symbolic links resolved */
} debug_file;

static debug_file open_debug_file(const hp_program *program, opener *open, const char *path) {
    debug_file file = {NULL, open, path};
    char real[PATH_MAX];
    int fd = open(program->process, path);
    if (fd < 0)
        return file;
    hp_ignore(hp_image_open(program->arena, fd, &file.image));
    ssize_t length = readlink(hp_format(program->arena, "/proc/self/fd/%d", fd), real, sizeof real);
    close(fd);
    if (length > 0)
        file.path = hp_format(program->arena, "%.*s", (int)length, real);
    if (open == hp_open_in_root)
        file.path = hp_path_in_root(program->process, file.path);
    return file;
}

static const char *folder_of(hp_arena *arena, const char *path) {
    return hp_format(arena, "%.*s", (int)(basename(path) - path), path);
}

static bool has_id(const hp_image *image, const char *id) {
    return image && *id && strcmp(image->build_id, id) == 0;
}

static hp_image *find_given(const hp_program *program, const char *id) {
    HP_EACH (given, &program->debug_files)
        if (has_id(*given, id))
            return *given;
    return NULL;
}

static debug_file find_by_id(const hp_program *program, const char *id) {
    opener *const openers[] = {hp_open_in_root, hp_open_on_host};
    for (size_t i = 0; strlen(id) > 2 && i < HP_COUNT(openers); i++) {
        debug_file file = open_debug_file(
            program, openers[i],
            hp_format(program->arena, "/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2));
        if (has_id(file.image, id))
            return file;
    }
    return (debug_file){0};
}

static debug_file find_by_debuglink(const hp_program *program, const hp_module *module) {
    /* What goes before the module's folder, and what after it. */
    static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {"/usr/lib/debug", ""}};
    const char *own = hp_path_in_root(program->process, module->path);
    const char *id = module->image->build_id;
    uint32_t checksum = 0;
    const char *link = hp_image_debuglink(module->image, &checksum);
    for (size_t i = 0; link && i < HP_COUNT(places); i++) {
        const char *path = hp_format(program->arena, "%s%s%s%s", places[i][0],
                                     folder_of(program->arena, own), places[i][1], link);
        if (strcmp(path, own) == 0)
            continue;
        debug_file file = open_debug_file(program, hp_open_in_root, path);
        if (file.image &&
            (*id ? has_id(file.image, id) : hp_image_checksum(file.image) == checksum))
            return file;
    }
    return (debug_file){0};
}

/* The link is followed in the root where the debug file was found. */
static hp_image *find_alternate(const hp_program *program, const debug_file *debug,
                                const hp_alternate_link *link) {
    hp_image *found = find_given(program, link->id);
    if (!found)
        found = find_by_id(program, link->id).image;
    if (!found && *link->path) {
        const char *folder = *link->path == '/' ? "" : folder_of(program->arena, debug->path);
        found = open_debug_file(program, debug->open,
                                hp_format(program->arena, "%s%s", folder, link->path))
                    .image;
    }
    return has_id(found, link->id) && hp_is_alternate_file(found) ? found : NULL;
}

static debug_file find_debug_file(const hp_program *program, hp_module *module) {
    debug_file file = {find_given(program, module->image->build_id), hp_open_in_root,
                       hp_path_in_root(program->process, module->path)};
    if (!file.image && module->image->has_dwarf && module->image->has_symtab)
        file.image = module->image;
    if (file.image || module->is_vdso)
        return file;
    file = find_by_id(program, module->image->build_id);
    if (!file.image)
        file = find_by_debuglink(program, module);
    if (file.image)
        hp_debug("the debug information of %s is in %s", module->name, file.path);
    module->debug_is_unasked = file.image && !module->image->has_symtab;
    return file;
}

const hp_image *hp_module_debug(hp_program *program, hp_module *module) {
    hp_alternate_link link;
    if (module->has_debug)
        return module->debug;
    module->has_debug = true;
    debug_file file = find_debug_file(program, module);
    if (file.image && hp_image_alternate_link(file.image, &link))
        file.image->alternate = find_alternate(program, &file, &link);
    return module->debug = file.image;
}

const hp_image *hp_module_dwarf(hp_program *program, hp_module *module) {
    const hp_image *debug = hp_module_debug(program, module);
    hp_alternate_link link;
    if (!debug || !debug->has_dwarf) {
        hp_note_missing_debug_info(program, module);
        return NULL;
    }
    if (debug->alternate || !hp_image_alternate_link(debug, &link))
        return debug;
    hp_note_missing_build_id(program, link.id);
    if (*link.id)
        hp_notice(program,
                  "the debug information of %s cannot be used without its dwz file %s (build ID "
                  "%s); install that, or pass it with --debug-file",
                  module->name, link.path, link.id);
    else
        hp_notice(program,
                  "the debug information of %s cannot be used: its link to a dwz file is damaged, "
                  "or has the form of `dwz -5`",
                  module->name);
    return NULL;
}

const hp_image *hp_module_more_symbols(hp_program *program, hp_module *module) {
    /* `strip -x` and `strip -K` leave part of the table, so the user's file may still add to it. */
    if (module->image->has_symtab)
        return find_given(program, module->image->build_id);
    const hp_image *debug = hp_module_debug(program, module);
    if (debug && debug->has_symtab)
        return debug;
    if (!module->has_mini_debug_info) {
        hp_error *error = hp_image_mini_debug_info(module->image, &module->mini_debug_info);
        if (error)
            hp_notice(program, "the names in the .gnu_debugdata of %s were not searched: %s",
                      module->name, error->message);
        hotpatch_error_free(error);
        module->has_mini_debug_info = true;
        module->debug_is_unasked |= module->mini_debug_info != NULL;
    }
    return module->mini_debug_info;
}
