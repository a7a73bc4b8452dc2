#include "program/patch_variables.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

/* A mangled name holds its last identifier literally, so most need not be demangled. */
static bool may_demangle_to(const char *symbol, const char *name) {
    const char *end = name + strcspn(name, "(<[");
    const char *start = end;
    while (start > name && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
        start--;
    return strstr(name, "operator") || memmem(symbol, strlen(symbol), start, (size_t)(end - start));
}

bool hp_patch_symbol_is_called(const char *symbol, const char *name) {
    HP_SCRATCH(scratch);
    size_t length = strlen(name);
    if (strncmp(symbol, name, length) == 0 &&
        (!symbol[length] || (symbol[length] == '.' && !strstr(symbol + length, ".cold"))))
        return true;
    if (!may_demangle_to(symbol, name))
        return false;
    for (hp_name_detail detail = HP_NAME_ONLY; detail <= HP_WITH_PARAMETERS; detail++) {
        const char *plain = hp_demangle(&scratch, symbol, detail);
        if (plain && strcmp(plain, name) == 0)
            return true;
    }
    return false;
}

const hp_patch_variable *hp_patch_variable_at(const hp_program *program, uint64_t address) {
    HP_EACH (one, &program->patch_variables)
        if (hp_contains(hp_span(one->symbol.address, one->symbol.size), address))
            return one;
    return NULL;
}

static bool is_meant(const hp_patch_variable *variable, const hp_place_name *name) {
    return name->symbol && name->qualifier_count < 2 && !name->version &&
           (!name->qualifier_count || strcmp(name->qualifiers[0], variable->patch) == 0) &&
           hp_patch_symbol_is_called(variable->symbol.name, name->symbol);
}

/* A patch may have the name of a module, which then comes first. */
static bool has_module_symbol(hp_program *program, const hp_place_name *name) {
    hp_match match = {0};
    hp_error *error = hp_find_symbol(program, name, HP_OPTIONAL, &match);
    return hp_succeeded(error) ? match.symbol != NULL : !name->qualifier_count;
}

const char *hp_spell_patch_variable(hp_program *program, const hp_patch_variable *variable) {
    const char *plain = hp_demangle(program->arena, variable->symbol.name, HP_WITH_PARAMETERS);
    const char *text =
        hp_format(program->arena, "%s:%s", variable->patch, plain ? plain : variable->symbol.name);
    hp_place_name name = {0};
    size_t meant = 0;
    bool is_parsed = hp_succeeded(hp_parse_place(program->arena, text, &name));
    HP_EACH (other, &program->patch_variables)
        meant += is_parsed && strcmp(other->symbol.name, variable->symbol.name) == 0 &&
                 is_meant(other, &name);
    return meant == 1 && !has_module_symbol(program, &name)
               ? text
               : hp_format(program->arena, "%#" PRIx64, variable->symbol.address);
}

hp_error *hp_find_patch_variable(hp_program *program, const hp_place_name *name,
                                 const hp_patch_variable **found) {
    const hp_patch_variable *last = NULL;
    const char *list = "";
    size_t count = 0;
    *found = NULL;
    HP_EACH (one, &program->patch_variables) {
        if (!is_meant(one, name))
            continue;
        last = one;
        if (++count <= 20)
            list = hp_format(program->arena, "%s\n%s", list, hp_spell_patch_variable(program, one));
    }
    if (count && has_module_symbol(program, name)) {
        hp_notice(program, "%s is the program's; the patch %s has one of its own, %s", name->symbol,
                  last->patch, hp_spell_patch_variable(program, last));
        return NULL;
    }
    if (count > 1)
        return hp_refuse("%s is ambiguous; name one of these %zu:%s", name->text, count, list);
    *found = last;
    return NULL;
}
