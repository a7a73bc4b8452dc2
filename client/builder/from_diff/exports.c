/* A fix may add a function to one module and call it from another. The dynamic linker knows nothing
 * of a patch's code, so the patches of a bundle pass such names to each other. */
#include "client/builder/from_diff/trial.h"

#include "client/builder/support/files.h"

#include <string.h>

static bool exports(const hp_rebuild *rebuild, const char *name) {
    const hp_symbol *symbol = hp_rebuild_find(rebuild, NULL, name);
    return symbol && symbol->is_exported;
}

hp_error *exports_list(const trial *self, trial_module *module) {
    hp_diff *diff = &module->diff;
    HP_EACH (other, &self->modules)
        HP_EACH (import, &other->changes.after.rebuild.imports)
            if (other != module && exports(diff->after, import->name) &&
                !exports(diff->before, import->name) &&
                (import->kind == HP_DYNAMIC_COPY || !import->is_defined_here))
                HP_TRY(strings_add_once(diff->arena, &diff->exports, import->name));
    HP_SORT(&diff->exports, hp_compare_texts);
    return NULL;
}

/* Lists those of the names that the linked file exports. */
static hp_error *find_exported(hp_arena *arena, const linked_file *file, const hp_strings *names,
                               hp_strings *found) {
    HP_SCRATCH(scratch);
    hp_image *image = NULL;
    hp_rebuild linked = {0};
    if (!hp_succeeded(file_open_image(&scratch, file->kept, &image)) ||
        !hp_image_segment(image, PT_DYNAMIC) || !hp_succeeded(hp_rebuild_read(image, &linked)))
        return NULL;
    HP_EACH (name, names)
        if (exports(&linked, *name))
            HP_PUSH(arena, found, *name);
    return NULL;
}

static bool is_passed_on(const trial *self, const char *name) {
    HP_EACH (module, &self->modules)
        HP_EACH (export, &module->diff.exported)
            if (!module->why_no_code && strcmp(export->symbol->name, name) == 0)
                return true;
    return false;
}

/* The names that the patch takes from other modules, and that its own did not take before. */
static hp_error *list_new_imports(const trial *self, const trial_module *module, hp_arena *arena,
                                  hp_strings *names) {
    const hp_rebuild *before = &module->changes.before.rebuild;
    HP_EACH (symbol, &module->patch.writer.symbols)
        if (!symbol->section && *symbol->name && !hp_rebuild_import(before, symbol->name) &&
            !hp_rebuild_find(before, NULL, symbol->name) &&
            hp_rebuild_import(&module->changes.after.rebuild, symbol->name) &&
            !is_passed_on(self, symbol->name))
            HP_PUSH(arena, names, symbol->name);
    return NULL;
}

hp_error *exports_check(const trial *self, const trial_module *module) {
    HP_SCRATCH(scratch);
    hp_strings names = {0};
    hp_strings old = {0};
    HP_TRY(list_new_imports(self, module, &scratch, &names));
    if (!names.count)
        return NULL;
    HP_EACH (file, &module->changes.before.links)
        HP_TRY(find_exported(&scratch, file, &names, &old));
    HP_SORT(&old, hp_compare_texts);
    HP_EACH (file, &self->after.links) {
        hp_strings new = {0};
        if (strcmp(file->path, module->changes.after.path) != 0)
            HP_TRY(find_exported(&scratch, file, &names, &new));
        HP_EACH (name, &new)
            if (!hp_is_among(&old, *name))
                return hp_refuse("%s needs %s, which the diff adds to %s; give that as a --target "
                                 "too",
                                 module->changes.after.path, *name, file->path);
    }
    return NULL;
}
