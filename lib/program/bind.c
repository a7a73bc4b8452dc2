#include "program/bind.h"

#include <string.h>

bool hp_is_provided_by_loader(const char *name) {
    return strcmp(name, "_GLOBAL_OFFSET_TABLE_") == 0 || strcmp(name, "__dso_handle") == 0 ||
           strcmp(name, "__tls_get_addr") == 0 || strcmp(name, "hotpatch_shadow_root") == 0;
}

static bool is_patched_file(const hp_scope *scope, const char *file) {
    HP_EACH (patched, &scope->files)
        if (file && strcmp(*patched, file) == 0)
            return true;
    return false;
}

/* A static of a patched function's own file shadows everything else, as in C. */
static hp_error *bind_private(hp_program *program, const hp_scope *scope, const char *name,
                              hp_match *match) {
    hp_matches all = {0};
    hp_matches shadowing = {0};
    HP_EACH (module, &scope->patched)
        HP_TRY(hp_match_name(program, *module, name, &all));
    bool exported = false;
    HP_EACH (one, &all) {
        exported = exported || one->symbol->is_exported;
        if (is_patched_file(scope, one->symbol->file))
            HP_PUSH(program->arena, &shadowing, *one);
    }
    const hp_matches *chosen = shadowing.count ? &shadowing : &all;
    if (chosen->count == 0 || (exported && !shadowing.count))
        return NULL;
    HP_EACH (one, chosen)
        if (hp_match_address(*one) != hp_match_address(chosen->items[0]))
            return hp_ambiguous(program, name, chosen);
    *match = chosen->items[0];
    return NULL;
}

/* Where several modules export the name, the patched module's own slot knows which it uses. */
static hp_match choose_export(const hp_program *program, const hp_scope *scope, const char *name,
                              const hp_matches *exports) {
    hp_match first = exports->items[0];
    HP_EACH (module, &scope->patched) {
        bool imported = false;
        HP_EACH (import, hp_module_imports(*module)) {
            if (strcmp(import->name, name) != 0)
                continue;
            imported = true;
            uint64_t value = hp_import_value(program, *module, import);
            HP_EACH (one, exports)
                if (hp_contains(one->module->range, value))
                    return *one;
        }
        HP_EACH (one, exports)
            if (one->module == *module && !first.module->is_executable && !imported)
                return *one;
    }
    return first;
}

hp_error *hp_bind_name(hp_program *program, const hp_scope *scope, const char *name,
                       hp_match *match) {
    *match = (hp_match){0};
    if (!scope->is_dynamic)
        HP_TRY(bind_private(program, scope, name, match));
    if (match->symbol)
        return NULL;
    hp_matches exports = {0};
    HP_EACH (module, &scope->search_order) {
        hp_matches own = {0};
        HP_TRY(hp_match_name(program, *module, name, &own));
        HP_EACH (one, &own)
            if (one->symbol->is_exported && !one->symbol->is_old_version)
                HP_PUSH(program->arena, &exports, *one);
    }
    if (exports.count) {
        *match =
            exports.count == 1 ? exports.items[0] : choose_export(program, scope, name, &exports);
        return NULL;
    }
    hp_place_name anywhere = {.text = name, .symbol = name};
    return scope->is_dynamic ? NULL : hp_find_symbol(program, &anywhere, false, match);
}

/* The dynamic linker has already worked out the answer for the module's own variables. */
static bool ask_slots(const hp_program *program, hp_module *owner, hp_match variable,
                      hp_dynamic_kind kind, uint64_t *value) {
    HP_EACH (import, hp_module_imports(owner)) {
        bool same =
            variable.symbol->is_exported && strcmp(import->name, variable.symbol->name) == 0;
        bool sibling = owner == variable.module && import->is_defined_here;
        if (import->kind != kind || !(same || sibling))
            continue;
        *value = hp_import_value(program, owner, import);
        if (kind == HP_DYNAMIC_TLS_OFFSET && !same)
            *value += variable.symbol->address - import->value;
        return true;
    }
    return false;
}

hp_error *hp_locate_tls(hp_program *program, hp_match variable, uint64_t *module,
                        uint64_t *offset) {
    const Elf64_Phdr *block = hp_image_segment(variable.module->image, PT_TLS);
    *module = 0;
    *offset = variable.symbol->address;
    if (variable.module->is_executable && block) {
        *offset +=
            (uint64_t)hp_executable_tls_offset(block->p_vaddr, block->p_memsz, block->p_align);
        return NULL;
    }
    HP_EACH (owner, &program->modules)
        if (ask_slots(program, owner, variable, HP_DYNAMIC_TLS_OFFSET, offset))
            return NULL;
    HP_EACH (owner, &program->modules)
        if (ask_slots(program, owner, variable, HP_DYNAMIC_TLS_MODULE, module) && *module)
            return NULL;
    return hp_refuse("cannot tell where %s keeps its thread-local variable %s",
                     variable.module->name, variable.symbol->name);
}
