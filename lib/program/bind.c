#include "program/bind.h"

#include "arch/tls.h"

#include <string.h>

bool hp_is_provided_by_loader(const char *name) {
    return strcmp(name, "_GLOBAL_OFFSET_TABLE_") == 0 || strcmp(name, "__dso_handle") == 0 ||
           strcmp(name, "__tls_get_addr") == 0 || strcmp(name, "hotpatch_shadow_root") == 0 ||
           strcmp(name, HP_TLS_MODULE_BASE) == 0 || hp_is_compiler_helper(name);
}

/* Two source files can have the same name, so this compares pointers: there is one for each file.
 */
static bool is_patched_file(const hp_scope *scope, const char *file) {
    HP_EACH (patched, &scope->files)
        if (file && *patched == file)
            return true;
    return false;
}

/* Looks among the symbols that the patched modules do not export. As in C, a static of a patched
 * function's own file shadows everything else. */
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

/* Where several modules export the name, the patched module's GOT shows which one it uses. */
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
    return scope->is_dynamic ? NULL : hp_find_symbol(program, &anywhere, HP_OPTIONAL, match);
}

/* Where a variable lies: an offset in a module's block, or with module 0 from the thread pointer.
 */
typedef struct {
    uint64_t module, offset;
} tls_place;

/* In glibc and musl, a dynamic descriptor's argument points to a module and an offset. A descriptor
 * that is still lazy points to something else, which the checks on both reject. */
static bool read_descriptor(const hp_program *program, const hp_module *owner,
                            const hp_import *import, uint64_t offset, tls_place *place) {
    hp_tls_descriptor descriptor;
    if (!hp_succeeded(
            hp_read_original(program, owner->bias + import->slot, &descriptor, sizeof descriptor)))
        return false;
    *place = (tls_place){0, descriptor.argument};
    uint8_t code[HP_TLS_RESOLVER_HEAD] = {0};
    hp_read_some_original(program, descriptor.resolver, code, sizeof code);
    if (hp_tls_descriptor_is_static(descriptor, code))
        return true;
    const hp_module *resolver = hp_module_at(program, descriptor.resolver);
    return resolver && resolver != owner &&
           hp_succeeded(hp_read_original(program, descriptor.argument, place, sizeof *place)) &&
           place->module && place->offset == offset;
}

/* Works out a variable's place from a slot that the dynamic linker has filled, either for that
 * variable or for another of the same block, at `offset` in it. */
static bool read_tls_slot(const hp_program *program, const hp_module *owner,
                          const hp_import *import, uint64_t offset, tls_place *place) {
    if (import->kind == HP_DYNAMIC_TLS_DESCRIPTOR)
        return read_descriptor(program, owner, import, offset, place);
    uint64_t value = hp_import_value(program, owner, import);
    *place =
        import->kind == HP_DYNAMIC_TLS_OFFSET ? (tls_place){0, value} : (tls_place){value, offset};
    return value != 0;
}

static bool is_tls_slot(const hp_import *import) {
    return import->kind == HP_DYNAMIC_TLS_OFFSET || import->kind == HP_DYNAMIC_TLS_MODULE ||
           import->kind == HP_DYNAMIC_TLS_DESCRIPTOR;
}

/* A slot with a name leads to another module's block if that module exports the name too. */
static bool may_be_preempted(hp_program *program, const hp_module *definer, const char *name) {
    HP_EACH (module, &program->modules) {
        hp_matches matches = {0};
        if (module == definer || !hp_image_segment(module->image, PT_TLS))
            continue;
        if (!hp_succeeded(hp_match_name(program, module, name, &matches)))
            return true;
        HP_EACH (match, &matches)
            if (match->symbol->is_exported)
                return true;
    }
    return false;
}

/* Prefers a slot that gives a fixed offset from the thread pointer, which every model can use. */
static bool search_tls_slots(hp_program *program, hp_match variable, tls_place *best) {
    const hp_symbol *symbol = variable.symbol;
    bool is_found = false;
    HP_EACH (owner, &program->modules) {
        HP_EACH (import, hp_module_imports(owner)) {
            if (!is_tls_slot(import))
                continue;
            bool is_same = symbol->is_exported && strcmp(import->name, symbol->name) == 0;
            bool is_sibling = !is_same && owner == variable.module && import->is_defined_here &&
                              (!*import->name || !may_be_preempted(program, owner, import->name));
            uint64_t offset = is_same ? symbol->address : import->value;
            tls_place place;
            if (!(is_same || is_sibling) || !read_tls_slot(program, owner, import, offset, &place))
                continue;
            place.offset += symbol->address - offset;
            if (!is_found || !place.module)
                *best = place;
            if (!place.module)
                return true;
            is_found = true;
        }
    }
    return is_found;
}

hp_error *hp_locate_tls(hp_program *program, hp_match variable, uint64_t *module,
                        uint64_t *offset) {
    const Elf64_Phdr *block = hp_image_segment(variable.module->image, PT_TLS);
    tls_place place = {0, variable.symbol->address};
    if (variable.module->is_executable && block)
        place.offset +=
            (uint64_t)hp_executable_tls_offset(block->p_vaddr, block->p_memsz, block->p_align);
    else if (!search_tls_slots(program, variable, &place))
        return hp_refuse("cannot tell where %s keeps its thread-local variable %s",
                         variable.module->name, variable.symbol->name);
    *module = place.module;
    *offset = place.offset;
    return NULL;
}
