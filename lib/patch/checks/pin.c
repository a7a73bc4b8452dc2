/* Refuses a pinned patch unless the process has the build and the bytes that it was made for. */
#include "patch/checks/checks.h"

#include <errno.h>
#include <string.h>

static const char *id_of(const hp_module *module) {
    return *module->image->build_id ? module->image->build_id : "one without a build ID";
}

static hp_error *another_build(hp_program *program, const hp_request *request) {
    const hp_module *found = NULL;
    HP_EACH (module, &program->modules)
        if (!found && hp_module_is_called(module, request->module))
            found = module;
    if (found)
        return hp_refuse("it was made for another build of %s\nthe patch is pinned to %s\nthe "
                         "process runs       %s",
                         request->module, request->build_id, id_of(found));
    found = hp_module_at(program, program->process->entry_point);
    return hp_refuse("it was made for %s with build ID %s, which the process has not loaded%s%s",
                     request->module, request->build_id,
                     found ? hp_format(program->arena, "\nthe process runs %s, build %s",
                                       found->name, id_of(found))
                           : "",
                     program->unreadable.count ? hp_format(program->arena, "\nNot searched: %s.",
                                                           program->unreadable.items[0].name)
                                               : "");
}

static hp_error *check_original(hp_program *program, const hp_pinned_bytes *pinned) {
    hp_place place;
    uint8_t *found = NULL;
    size_t size = strlen(pinned->hex) / 2;
    HP_TRY(hp_resolve(program, pinned->place, &place));
    HP_NEW(program->arena, found, size);
    HP_TRY(hp_read_original(program, place.address, found, size));
    const char *hex = hp_hex(program->arena, found, size, "");
    size_t same = 0;
    while (hex[same] && hex[same] == pinned->hex[same])
        same++;
    if (!pinned->hex[same])
        return NULL;
    same -= same % 2;
    return hp_refuse("%s holds %.16s, and the patch was made for %.16s there; a debugger, a uprobe "
                     "or another tool may have changed it",
                     hp_describe(program, place.address + same / 2), hex + same,
                     pinned->hex + same);
}

hp_error *hp_check_pin(hp_program *program, const hp_request *request) {
    bool is_loaded = false;
    HP_EACH (module, &program->modules) {
        module->pinned_as = NULL; /* another patch of the bundle may have set it */
        if (request->build_id && strcmp(module->image->build_id, request->build_id) == 0) {
            module->pinned_as = request->module;
            is_loaded = true;
            HP_EACH (function, &request->symbols)
                HP_TRY(hp_symtab_add_function(hp_module_symtab(program, module), function->name,
                                              function->range));
        }
    }
    if (request->build_id && !is_loaded) {
        hp_error *refusal = another_build(program, request);
        if (refusal->code == HOTPATCH_REFUSED)
            refusal->errnum = ENOENT;
        return refusal;
    }
    HP_EACH (pinned, &request->originals)
        HP_TRY(check_original(program, pinned));
    return NULL;
}
