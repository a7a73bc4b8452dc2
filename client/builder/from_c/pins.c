/* The target and its libraries are laid out like a process, so that each name resolves here as it
 * will for `apply`. */
#include "client/builder/from_c/pins.h"

#include "patch/request/edit.h"
#include "program/bind.h"

#include <fcntl.h>
#include <string.h>

/* The modules lie this far apart, so that no two have an address in common. */
#define MODULE_SPACING (UINT64_C(1) << 40)

typedef struct {
    hp_program program;
    hp_process process;
    hp_scope scope;
    hp_module *target;
    hp_table table;
} offline_program;

typedef enum {
    DEFINITION_PLACE,
    IMPORT_PLACE
} place_kind;

static hp_error *load(hp_arena *arena, const hp_module_files *files, const hp_image *target,
                      hp_image *debug, const char *name, offline_program *offline) {
    offline->process = (hp_process){
        .arena = arena, .directory = open("/proc/self", O_PATH | O_CLOEXEC), .memory = -1};
    if (offline->process.directory < 0)
        return hp_fail_errno("cannot open /proc/self");
    HP_TRY(hp_defer_close(arena, offline->process.directory));
    offline->program = (hp_program){arena, .process = &offline->process};
    HP_EACH (file, files) {
        uint64_t bias = offline->program.modules.count * MODULE_SPACING;
        HP_PUSH(arena, &offline->program.modules,
                (hp_module){hp_span(bias, MODULE_SPACING), bias, basename(file->path), file->path,
                            .image = file->image});
    }
    HP_EACH (module, &offline->program.modules) {
        HP_PUSH(arena, &offline->scope.search_order, module);
        module->is_executable =
            module == offline->program.modules.items && hp_image_segment(module->image, PT_INTERP);
        offline->target = module->image == target ? module : offline->target;
    }
    if (!offline->target)
        return hp_refuse("there is no target");
    offline->target->pinned_as = name;
    if (debug)
        HP_PUSH(arena, &offline->program.debug_files, debug);
    return NULL;
}

static bool is_imported(hp_module *module, const char *name) {
    HP_EACH (import, hp_module_imports(module))
        if (strcmp(import->name, name) == 0)
            return true;
    return false;
}

static hp_error *find_address(offline_program *offline, const hp_place_name *name,
                              hp_range *range) {
    bool is_inside = false;
    if (!name->qualifier_count)
        return hp_refuse("%s is an address in one process, and no part of a build; write %s:%s",
                         name->text, offline->target->pinned_as, name->text);
    if (!hp_module_is_called(offline->target, name->qualifiers[0]) &&
        strcmp(offline->target->pinned_as, name->qualifiers[0]) != 0)
        return NULL;
    HP_EACH (segment, &offline->target->image->segments)
        is_inside |=
            segment->p_type == PT_LOAD &&
            hp_contains(hp_span(segment->p_vaddr, segment->p_memsz), name->address + name->offset);
    *range = hp_span(name->address + name->offset, sizeof(uint64_t));
    return is_inside ? NULL : hp_refuse("%s lies outside the target", name->text);
}

/* `range` stays empty unless the place is in the target. */
static hp_error *find_place(offline_program *offline, const char *text, place_kind kind,
                            hp_range *range) {
    hp_arena *arena = offline->program.arena;
    hp_place_name name;
    hp_match match = {0};
    HP_TRY(hp_parse_place(arena, text, &name));
    if (!name.symbol)
        return find_address(offline, &name, range);
    if (name.is_import || (kind == IMPORT_PLACE && !name.has_offset)) {
        HP_EACH (module, &offline->program.modules)
            if (!name.qualifier_count || hp_module_is_called(module, name.qualifiers[0]))
                HP_EACH (import, hp_module_imports(module)) {
                    const char *plain =
                        hp_demangle(arena, import->name,
                                    strchr(name.symbol, '(') ? HP_WITH_PARAMETERS : HP_NAME_ONLY);
                    if (strcmp(import->name, name.symbol) == 0 ||
                        (plain && strcmp(plain, name.symbol) == 0))
                        return NULL;
                }
        return hp_refuse("%s is not imported", text);
    }
    HP_TRY(hp_find_symbol(&offline->program, &name, HP_REQUIRED, &match));
    if (!match.symbol)
        return NULL;
    if (match.symbol->size && name.offset >= match.symbol->size)
        return hp_refuse("%s lies beyond the end of %s", text, name.symbol);
    bool is_known = false;
    HP_EACH (module, &offline->scope.patched)
        is_known |= *module == match.module;
    if (!is_known)
        HP_PUSH(arena, &offline->scope.patched, match.module);
    if (match.symbol->file)
        HP_PUSH(arena, &offline->scope.files, match.symbol->file);
    if (match.module == offline->target && match.symbol->type != STT_GNU_IFUNC)
        *range = hp_span(match.symbol->address + name.offset, match.symbol->size - name.offset);
    return NULL;
}

static hp_error *check_edit(offline_program *offline, const hp_edit *edit, hp_summary *summary) {
    hp_arena *arena = offline->program.arena;
    const hp_image *image = offline->target->image;
    hp_range range = {0};
    hp_ranges code = {0};
    HP_TRY(find_place(offline, edit->place,
                      edit->kind == HP_SITE_IMPORT ? IMPORT_PLACE : DEFINITION_PLACE, &range));
    if (edit->value.form == HP_TEXT_OPERAND)
        HP_TRY(find_place(offline, edit->value.text, DEFINITION_PLACE, &(hp_range){0}));
    HP_TRY(hp_image_code(image, &code));
    hp_ranges_merge(&code);
    bool is_code = hp_ranges_contain(&code, range.start);
    if (hp_size(range) && !is_code && hp_is_code_kind(edit->kind))
        return hp_refuse("%s is data, not code", edit->place);
    /* Only code is pinned, since data may have changed since the program started. */
    if (is_code)
        HP_TRY(hp_table_pin(&offline->table, offline->target->pinned_as, image, range));
    HP_PUSH(arena, &summary->items,
            (hp_summary_item){edit->kind == HP_SITE_ENTRY ? "replaces" : "changes", edit->place,
                              hp_format(arena, "%s: %s", hp_site_kind_name(edit->kind),
                                        hp_edit_value(arena, edit))});
    return NULL;
}

static hp_error *check_extern(offline_program *offline, const hp_object_symbol *symbol) {
    hp_match match = {0};
    if (symbol->bound_to)
        return find_place(offline, symbol->bound_to, DEFINITION_PLACE, &(hp_range){0});
    if (hp_is_provided_by_loader(symbol->name))
        return NULL;
    hp_error *error = hp_bind_name(&offline->program, &offline->scope, symbol->name, &match);
    if (error)
        return hp_explain(error, "choose with HOTPATCH_BIND(%s, \"PLACE\")", symbol->name);
    if (match.symbol || symbol->is_weak || is_imported(offline->target, symbol->name))
        return NULL;
    const char *plain = hp_demangle(offline->program.arena, symbol->name, HP_WITH_PARAMETERS);
    hp_place_name name = {.text = plain ? plain : symbol->name,
                          .symbol = plain ? plain : symbol->name};
    return hp_explain(hp_unknown(&offline->program, &name), "unresolved symbol");
}

/* An address or an import belongs to the module that it names, and else to the first. */
static hp_error *find_module(offline_program *offline, const hp_edit *edit,
                             const hp_module **found) {
    hp_place_name name;
    hp_match match = {0};
    HP_TRY(hp_parse_place(offline->program.arena, edit->place, &name));
    if (name.symbol && !name.is_import && (edit->kind != HP_SITE_IMPORT || name.has_offset))
        HP_TRY(hp_find_symbol(&offline->program, &name, HP_REQUIRED, &match));
    *found = match.module ? match.module : offline->target;
    HP_EACH (module, &offline->program.modules)
        if (!match.module && name.qualifier_count &&
            hp_module_is_called(module, name.qualifiers[0]))
            *found = module;
    return NULL;
}

hp_error *hp_changed_modules(hp_arena *arena, const hp_buffer *object, const hp_module_files *files,
                             hp_image *debug, const char *name, hp_module_files *changed) {
    hp_request request;
    offline_program offline = {0};
    HP_TRY(hp_request_from_patch(arena, NULL, object->bytes, object->size, &request));
    HP_TRY(load(arena, files, files->items[0].image, debug, name, &offline));
    HP_EACH (edit, &request.edits) {
        const hp_module *module = NULL;
        bool is_known = false;
        HP_TRY(find_module(&offline, edit, &module));
        HP_EACH (file, changed)
            is_known = is_known || file->image == module->image;
        if (!is_known)
            HP_PUSH(arena, changed, (hp_module_file){module->path, module->image});
    }
    return NULL;
}

hp_error *hp_pin_written(hp_arena *arena, const hp_buffer *object, const hp_module_files *files,
                         const hp_image *target, hp_image *debug, const hp_patch_metadata *metadata,
                         hp_summary *summary, hp_buffer *pins) {
    hp_writer writer = {.arena = arena};
    hp_request request;
    offline_program offline = {0};
    HP_TRY(hp_request_from_patch(arena, NULL, object->bytes, object->size, &request));
    HP_TRY(load(arena, files, target, debug, metadata->module, &offline));
    HP_TRY(hp_table_begin(&writer, metadata, offline.target->image, &offline.table));
    HP_EACH (edit, &request.edits)
        HP_TRY(check_edit(&offline, edit, summary));
    HP_EACH (function, &request.off_stack)
        HP_TRY(find_place(&offline, *function, DEFINITION_PLACE, &(hp_range){0}));
    if (!offline.scope.patched.count)
        HP_PUSH(arena, &offline.scope.patched, offline.target);
    HP_EACH (symbol, &request.object->symbols) {
        if (!symbol->is_used || !symbol->is_undefined)
            continue;
        HP_TRY(check_extern(&offline, symbol));
        summary->bound += !hp_is_provided_by_loader(symbol->name);
    }
    return hp_finish_object(&writer, pins);
}
