#include "patch/link/externs.h"

#include "patch/link/caller.h"
#include "program/code.h"
#include "program/landing.h"
#include "program/lifetime.h"

#include <string.h>

typedef struct {
    hp_program *program;
    const hp_records *records;
    const hp_scope *scope;
} binder;

hp_error *hp_scope_add(hp_arena *arena, hp_scope *scope, const hp_place *place) {
    bool is_known = !place->module;
    HP_EACH (patched, &scope->patched)
        is_known = is_known || *patched == place->module;
    if (!is_known)
        HP_PUSH(arena, &scope->patched, place->module);
    if (place->symbol && place->symbol->file)
        HP_PUSH(arena, &scope->files, place->symbol->file);
    return NULL;
}

/* The names that a linker or this loader provides, rather than the process. */
static bool bind_provided(const binder *with, const char *name, hp_binding *binding) {
    if (strcmp(name, "hotpatch_shadow_root") == 0) {
        /* All patches share one table, whose root is in the memory of the first that has one. */
        const uint64_t offset = offsetof(hp_control, shadow_root);
        *binding = (hp_binding){.is_bound = true, .is_own_control = true, .address = offset};
        HP_EACH (record, with->records)
            if ((*record)->header.holds_shadow_root)
                *binding = (hp_binding){.is_bound = true,
                                        .address = (*record)->header.region.start + offset};
        return true;
    }
    if (hp_is_compiler_helper(name)) {
        *binding = (hp_binding){.is_bound = true, .is_helper = true};
        return true;
    }
    bool is_table = strcmp(name, "_GLOBAL_OFFSET_TABLE_") == 0;
    if (!is_table && strcmp(name, "__dso_handle") != 0)
        return false;
    *binding = (hp_binding){.is_bound = true, .is_own_control = true, .is_table = is_table};
    return true;
}

static hp_error *bind_to_match(const binder *with, const hp_object_symbol *symbol, hp_match match,
                               hp_binding *binding) {
    bool is_tls = match.symbol->type == STT_TLS;
    if (is_tls != (symbol->type == STT_TLS))
        return hp_refuse(
            "%s is %sthread-local in the process, and must be declared the same way in "
            "the patch",
            symbol->name, is_tls ? "" : "not ");
    binding->is_bound = true;
    if (is_tls) {
        binding->tls_owner = match.module->range.start;
        return hp_locate_tls(with->program, match, &binding->tls_module, &binding->address);
    }
    uint64_t choice =
        match.symbol->type == STT_GNU_IFUNC ? hp_ifunc_choice(with->program, match) : 0;
    binding->is_exported = match.symbol->is_exported;
    binding->is_resolver = match.symbol->type == STT_GNU_IFUNC && !choice;
    binding->address = choice ? choice : hp_match_address(match);
    return NULL;
}

static hp_error *bind_to_place(const binder *with, const hp_object_symbol *symbol,
                               hp_binding *binding) {
    hp_place_name name;
    HP_TRY(hp_parse_place(with->program->arena, symbol->bound_to, &name));
    if (name.symbol && !name.has_offset && !name.is_import) {
        hp_match match = {0};
        HP_TRY(hp_find_symbol(with->program, &name, HP_REQUIRED, &match));
        return bind_to_match(with, symbol, match, binding);
    }
    /* A stripped module has no symbol to say that the number is an offset, or a resolver. */
    if (!name.symbol && (symbol->type == STT_TLS || symbol->type == STT_GNU_IFUNC)) {
        const hp_symbol stated = {name.address, .name = symbol->name, .type = symbol->type};
        HP_EACH (module, &with->program->modules)
            if (module->pinned_as)
                return bind_to_match(with, symbol, (hp_match){module, &stated}, binding);
    }
    hp_place place;
    HP_TRY(hp_resolve(with->program, symbol->bound_to, &place));
    *binding = (hp_binding){.is_bound = true, .address = place.address};
    return NULL;
}

/* Takes the address from the patched module's GOT, which holds exactly the version, or the copy,
 * that the module's code uses. */
static bool bind_as_imported(const binder *with, const char *name, hp_binding *binding) {
    HP_EACH (module, &with->scope->patched) {
        HP_EACH (import, hp_module_imports(*module)) {
            if ((import->kind != HP_DYNAMIC_CALL_SLOT && import->kind != HP_DYNAMIC_ADDRESS_SLOT) ||
                strcmp(import->name, name) != 0)
                continue;
            binding->address = hp_import_value(with->program, *module, import);
            binding->is_bound = binding->is_exported = binding->address != 0;
            if (binding->is_bound)
                return true;
        }
    }
    return false;
}

static hp_error *bind_undefined(const binder *with, const hp_object_symbol *symbol,
                                hp_binding *binding) {
    if (symbol->provided_at) {
        *binding = (hp_binding){.is_bound = true, .address = symbol->provided_at};
        return NULL;
    }
    if (symbol->bound_to)
        return bind_to_place(with, symbol, binding);
    if (strcmp(symbol->name, HP_TLS_MODULE_BASE) == 0) /* left to bind_tls_block */
        return NULL;
    if (bind_provided(with, symbol->name, binding))
        return NULL;
    binding->is_tls_lookup = strcmp(symbol->name, "__tls_get_addr") == 0;
    if (with->scope->is_dynamic && bind_as_imported(with, symbol->name, binding))
        return NULL;
    hp_match match;
    hp_error *error = hp_bind_name(with->program, with->scope, symbol->name, &match);
    if (error)
        return hp_explain(error, "choose with HOTPATCH_BIND(%s, \"PLACE\")", symbol->name);
    if (match.symbol)
        return bind_to_match(with, symbol, match, binding);
    binding->is_bound = true;
    if (binding->is_tls_lookup || (symbol->is_weak && symbol->type != STT_TLS))
        return NULL;
    const char *plain = hp_demangle(with->program->arena, symbol->name, HP_WITH_PARAMETERS);
    hp_place_name name = {.text = plain ? plain : symbol->name,
                          .symbol = plain ? plain : symbol->name};
    return hp_explain(hp_unknown(with->program, &name), "unresolved symbol");
}

/* C++ puts a copy of each vtable, type and inline variable into every object that uses it, and
 * counts on the linker to keep one. */
static hp_error *bind_shared_definition(const binder *with, const hp_object_symbol *symbol,
                                        hp_binding *binding) {
    hp_match match = {0};
    if (strncmp(symbol->name, "DW.ref.", 7) == 0)
        return NULL;
    hp_error *error = hp_bind_name(with->program, with->scope, symbol->name, &match);
    if (symbol->is_weak)
        return error || !match.symbol ? error : bind_to_match(with, symbol, match, binding);
    if (hp_succeeded(error) && match.symbol)
        hp_notice(with->program,
                  "the patch defines a %s of its own; declare it extern to use the "
                  "process's",
                  symbol->name);
    return NULL;
}

static bool counts_from_tls_block(const hp_relocation *relocation) {
    hp_relocation_use use = relocation->type->use;
    return use == HP_USES_TLS_BLOCK_OFFSET || use == HP_USES_TLS_MODULE_GOT;
}

/* In the local-dynamic model, code finds the start of one block and adds each variable's offset. So
 * all those variables must lie in one block, which is also what HP_TLS_MODULE_BASE stands for. */
static hp_error *bind_tls_block(hp_link *link) {
    const hp_object *object = link->object;
    const hp_relocation *first = NULL;
    uint64_t module = 0;
    HP_EACH (section, &object->sections) {
        HP_EACH (relocation, &section->relocations) {
            if (section->role == HP_NOT_LOADED || !counts_from_tls_block(relocation))
                continue;
            uint64_t own = link->symbols[relocation->symbol].binding.tls_module;
            if (first && own != module)
                return hp_refuse(
                    "the patch takes the thread-local variables %s and %s to be in one "
                    "module; compile it with -ftls-model=global-dynamic",
                    object->symbols.items[first->symbol].name,
                    object->symbols.items[relocation->symbol].name);
            first = relocation;
            module = own;
        }
    }
    for (size_t i = 0; i < object->symbols.count; i++)
        if (strcmp(object->symbols.items[i].name, HP_TLS_MODULE_BASE) == 0)
            link->symbols[i].binding = (hp_binding){.is_bound = true, .tls_module = module};
    return NULL;
}

/* The resolver of a dynamic TLS descriptor calls __tls_get_addr, though the patch never names it.
 */
static hp_error *find_tls_lookup(const binder *with, hp_link *link) {
    hp_match match = {0};
    for (size_t i = 0; i < link->object->symbols.count; i++) {
        if (!link->symbols[i].binding.tls_module)
            continue;
        HP_TRY(hp_bind_name(with->program, with->scope, "__tls_get_addr", &match));
        break;
    }
    link->tls_lookup = match.symbol ? hp_match_address(match) : 0;
    return NULL;
}

static hp_error *find_unloadable(const binder *with, const hp_link *link, const hp_module **found) {
    HP_EACH (module, &with->program->modules) {
        bool is_used = false;
        bool is_permanent = true;
        HP_EACH (patched, &with->scope->patched)
            is_used = is_used || *patched == module;
        for (size_t i = 0; !is_used && i < link->object->symbols.count; i++)
            is_used = hp_contains(module->range, link->symbols[i].binding.address);
        if (is_used)
            HP_TRY(hp_module_is_permanent(with->program, module, &is_permanent));
        if (!is_permanent)
            *found = module;
    }
    return NULL;
}

/* Destructors run at exit, when a library that they call may long be gone. So then none is
 * registered: the call goes to a function without effects, whose result compilers ignore. */
static hp_error *drop_unsafe_destructors(const binder *with, hp_link *link) {
    for (size_t i = 0; i < link->object->symbols.count; i++) {
        const hp_object_symbol *symbol = &link->object->symbols.items[i];
        const hp_module *unloadable = NULL;
        hp_match idle = {0};
        if (!symbol->is_used || !symbol->is_undefined ||
            (strcmp(symbol->name, "__cxa_atexit") != 0 &&
             strcmp(symbol->name, "__cxa_thread_atexit") != 0))
            continue;
        HP_TRY(find_unloadable(with, link, &unloadable));
        if (unloadable)
            HP_TRY(hp_bind_name(with->program, with->scope, "__errno_location", &idle));
        if (!idle.symbol)
            continue;
        link->symbols[i].binding = (hp_binding){0};
        HP_TRY(bind_to_match(with, symbol, idle, &link->symbols[i].binding));
        hp_notice(with->program,
                  "the destructors of the patch's globals will not run, since the process can "
                  "unload %s; use an unload hook",
                  unloadable->name);
    }
    return NULL;
}

/* The program has no pointer to such a function, so none can differ from the patch's. */
static void find_missing_landings(hp_program *program, hp_link *link) {
    for (size_t i = 0; HP_FAR_JUMP_NEEDS_REGISTER && i < link->object->symbols.count; i++) {
        hp_binding *binding = &link->symbols[i].binding;
        hp_function function;
        binding->lacks_landing =
            binding->is_bound && !hp_lies_in_veneer(binding) && !binding->is_own_control &&
            !binding->tls_owner && hp_function_at(program, binding->address, &function) &&
            function.range.start == binding->address &&
            hp_landing_faults(program, binding->address, (hp_indirect_branch){.is_call = true});
    }
}

hp_error *hp_link_object(hp_program *program, const hp_records *records, hp_scope *scope,
                         const hp_object *object, hp_link *link) {
    const binder with = {program, records, scope};
    HP_TRY(hp_search_order(program, &scope->search_order));
    HP_TRY(hp_link_new(program->arena, object, link));
    for (size_t i = 0; i < object->symbols.count; i++) {
        const hp_object_symbol *symbol = &object->symbols.items[i];
        hp_binding *binding = &link->symbols[i].binding;
        if (symbol->is_used && symbol->is_undefined)
            HP_TRY(bind_undefined(&with, symbol, binding));
        else if (symbol->is_used && symbol->is_global && symbol->type == STT_OBJECT)
            HP_TRY(bind_shared_definition(&with, symbol, binding));
    }
    HP_TRY(drop_unsafe_destructors(&with, link));
    find_missing_landings(program, link);
    HP_TRY(bind_tls_block(link));
    HP_TRY(find_tls_lookup(&with, link));
    HP_TRY(hp_keep_calling_module(program, &scope->patched, link));
    return hp_link_lay_out(link);
}
