#include "program/interposition.h"

#include "program/lifetime.h"

#include <string.h>

static bool can_be_interposed(hp_match match) {
    return match.symbol->is_exported && !match.module->is_executable && !match.module->is_vdso &&
           !match.module->is_interpreter;
}

static bool answers_for(const hp_symbol *other, const hp_symbol *own) {
    if (other->version && own->version)
        return other->is_exported && strcmp(other->version, own->version) == 0;
    return other->is_exported && !other->is_old_version;
}

hp_error *hp_find_interposer(hp_program *program, hp_match own, hp_match *interposer) {
    hp_module_list order = {0};
    *interposer = (hp_match){0};
    if (can_be_interposed(own))
        HP_TRY(hp_search_order(program, &order));
    HP_EACH (module, &order) {
        hp_matches matches = {0};
        bool is_global = false;
        if (*module == own.module)
            break;
        HP_TRY(hp_match_name(program, *module, own.symbol->name, &matches));
        /* A plug-in's names are usually hidden from the plug-ins that follow it. */
        if (matches.count)
            HP_TRY(hp_module_is_permanent(program, *module, &is_global));
        HP_EACH (match, &matches) {
            if (is_global && answers_for(match->symbol, own.symbol)) {
                *interposer = *match;
                return NULL;
            }
        }
    }
    return NULL;
}

bool hp_is_copied_variable(hp_match match) {
    if (!match.module->is_executable || match.symbol->type != STT_OBJECT)
        return false;
    HP_EACH (import, hp_module_imports(match.module))
        if (import->kind == HP_DYNAMIC_COPY && import->slot == match.symbol->address)
            return true;
    return false;
}

/* The library may name the variable by an alias, so its slot is found by the address. */
static bool is_bound_to(const hp_program *program, hp_match own, uint64_t address) {
    HP_EACH (import, hp_module_imports(own.module))
        if (import->is_defined_here && *import->name && import->value == own.symbol->address &&
            hp_import_value(program, own.module, import) == address)
            return true;
    return false;
}

hp_error *hp_follow_copy(hp_program *program, hp_match *match) {
    hp_matches copies = {0};
    if (!match->symbol || match->symbol->type != STT_OBJECT || !can_be_interposed(*match))
        return NULL;
    HP_EACH (module, &program->modules)
        if (module->is_executable)
            HP_TRY(hp_match_name(program, module, match->symbol->name, &copies));
    HP_EACH (copy, &copies) {
        if (hp_is_copied_variable(*copy) && is_bound_to(program, *match, hp_match_address(*copy))) {
            hp_notice(program, "%s is taken to mean %s, the copy that the library uses too",
                      hp_spell(program, *match), hp_spell(program, *copy));
            *match = *copy;
            break;
        }
    }
    return NULL;
}
