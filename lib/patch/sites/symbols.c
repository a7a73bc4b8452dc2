/* Lists the symbols of modules and of generated code, and the variables of patches. */
#include "patch/sites/listing.h"
#include "program/generated.h"
#include "program/patch_variables.h"

#include <fnmatch.h>
#include <string.h>

static bool matches(const char *pattern, const char *owner, const char *name) {
    HP_SCRATCH(scratch);
    const char *full = hp_demangle(&scratch, name, HP_WITH_PARAMETERS);
    const char *brief = full ? hp_demangle(&scratch, name, HP_NAME_ONLY) : NULL;
    const char *names[] = {name, full, brief};
    for (size_t i = 0; i < HP_COUNT(names) && names[i]; i++)
        if (fnmatch(pattern, names[i], 0) == 0 ||
            (strchr(pattern, ':') &&
             fnmatch(pattern, hp_format(&scratch, "%s:%s", owner, names[i]), 0) == 0))
            return true;
    return false;
}

static hp_error *list_symbols(hp_program *program, hp_module *module, const char *pattern,
                              hotpatch_symbol ***tail) {
    static const char *const kinds[] = {[STT_NOTYPE] = "label",
                                        [STT_OBJECT] = "variable",
                                        [STT_FUNC] = "function",
                                        [STT_TLS] = "thread-local",
                                        [STT_GNU_IFUNC] = "ifunc"};
    HP_EACH (symbol, &hp_module_symtab(program, module)->symbols) {
        if (!matches(pattern, module->name, symbol->name) || symbol->type >= HP_COUNT(kinds) ||
            !kinds[symbol->type])
            continue;
        HP_NEW(program->arena, **tail, 1);
        ***tail = (hotpatch_symbol){.place = hp_spell(program, (hp_match){module, symbol}),
                                    .name = symbol->name,
                                    .module = module->name,
                                    .kind = kinds[symbol->type],
                                    .address = symbol->address +
                                               (symbol->type == STT_TLS ? 0 : module->bias),
                                    .size = symbol->size};
        *tail = &(**tail)->next;
    }
    return NULL;
}

static hp_error *list_generated(hp_program *program, const char *pattern, hotpatch_symbol ***tail) {
    bool has_prefix = strncmp(pattern, HP_JIT_PREFIX, strlen(HP_JIT_PREFIX)) == 0;
    pattern += has_prefix ? strlen(HP_JIT_PREFIX) : 0;
    HP_EACH (one, &hp_generated_code(program)->live) {
        /* As a glob, a name with a tag in brackets would not match itself. */
        if (one->is_superseded ||
            (fnmatch(pattern, one->name, 0) != 0 && strcmp(pattern, one->name) != 0))
            continue;
        HP_NEW(program->arena, **tail, 1);
        ***tail =
            (hotpatch_symbol){.place = hp_spell_generated(program->arena, one, one->range.start),
                              .name = one->name,
                              .module = "jit",
                              .kind = one->is_data ? "variable" : "function",
                              .address = one->range.start,
                              .size = hp_size(one->range)};
        *tail = &(**tail)->next;
    }
    return NULL;
}

static hp_error *list_patch_variables(hp_program *program, const char *pattern,
                                      hotpatch_symbol ***tail) {
    HP_EACH (one, &program->patch_variables) {
        if (!matches(pattern, one->patch, one->symbol.name))
            continue;
        HP_NEW(program->arena, **tail, 1);
        ***tail = (hotpatch_symbol){.place = hp_spell_patch_variable(program, one),
                                    .name = one->symbol.name,
                                    .module = one->patch,
                                    .kind = "variable",
                                    .address = one->symbol.address,
                                    .size = one->symbol.size};
        *tail = &(**tail)->next;
    }
    return NULL;
}

hp_error *hp_list_symbols(hp_program *program, const char *pattern,
                          const hotpatch_symbol **symbols) {
    hotpatch_symbol *first = NULL;
    hotpatch_symbol **tail = &first;
    HP_EACH (module, &program->modules)
        HP_TRY(list_symbols(program, module, pattern ? pattern : "*", &tail));
    HP_TRY(list_patch_variables(program, pattern ? pattern : "*", &tail));
    HP_TRY(list_generated(program, pattern ? pattern : "*", &tail));
    HP_EACH (lost, &program->unreadable)
        hp_notice(program, "not searched: %s", lost->name);
    *symbols = first;
    return NULL;
}
