/* Finds a module's separate debug file: the user's, then by build ID, then by debuglink. */
#include "program/program.h"

#include <string.h>
#include <unistd.h>

hp_error *hp_program_add_debug_file(hp_program *program, int fd) {
    hp_image *image = NULL;
    hp_error *error = hp_image_open(program->arena, fd, &image);
    if (error)
        return hp_explain(error, "cannot use the debug file");
    HP_EACH (module, &program->modules) {
        if (*image->build_id && strcmp(module->image->build_id, image->build_id) == 0) {
            HP_PUSH(program->arena, &program->debug_files, image);
            return NULL;
        }
    }
    return hp_refuse("the debug file is for another build: no module of the process has its build "
                     "ID (%s)",
                     *image->build_id ? image->build_id : "it has none");
}

/* Takes the descriptor. */
static hp_image *if_it_matches(const hp_module *module, int fd, uint32_t checksum) {
    hp_image *image = NULL;
    if (fd < 0)
        return NULL;
    bool opened = hp_succeeded(hp_image_open(module->image->arena, fd, &image));
    close(fd);
    if (!opened)
        return NULL;
    const char *id = module->image->build_id;
    bool matches = *id ? strcmp(id, image->build_id) == 0 : hp_image_checksum(image) == checksum;
    return matches ? image : NULL;
}

static hp_image *find_installed(const hp_program *program, const hp_module *module) {
    const char *id = module->image->build_id;
    hp_image *found = NULL;
    if (strlen(id) > 2) {
        const char *path =
            hp_format(program->arena, "/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2);
        found = if_it_matches(module, hp_open_in_root(program->process, path), 0);
        if (!found)
            found = if_it_matches(module, hp_open_on_host(program->process, path), 0);
    }
    static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {"/usr/lib/debug", ""}};
    const char *own = hp_path_in_root(program->process, module->path);
    uint32_t checksum = 0;
    const char *link = hp_image_debuglink(module->image, &checksum);
    for (size_t i = 0; link && !found && i < HP_COUNT(places); i++) {
        const char *path = hp_format(program->arena, "%s%.*s%s%s", places[i][0],
                                     (int)(module->name - own), own, places[i][1], link);
        if (strcmp(path, own) != 0)
            found = if_it_matches(module, hp_open_in_root(program->process, path), checksum);
    }
    return found;
}

const hp_image *hp_module_debug(hp_program *program, hp_module *module) {
    if (module->has_debug)
        return module->debug;
    module->has_debug = true;
    HP_EACH (given, &program->debug_files)
        if (strcmp((*given)->build_id, module->image->build_id) == 0)
            module->debug = *given;
    if (!module->debug && module->image->has_dwarf && module->image->has_symtab)
        module->debug = module->image;
    if (!module->debug && !module->is_vdso) {
        module->debug = find_installed(program, module);
        module->debug_is_unasked = module->debug && !module->image->has_symtab;
    }
    return module->debug;
}
