#include "patch/checks/folding.h"

#include "patch/checks/findings.h"
#include "patch/checks/names.h"

#include <string.h>

static bool is_among(const hp_symbol_list *symbols, const hp_symbol *symbol) {
    HP_EACH (one, symbols)
        if (*one == symbol)
            return true;
    return false;
}

/* Whether two names at one address are two source functions, and not aliases of one. */
static bool is_folded(hp_arena *arena, const hp_symbol *symbol, const hp_symbol *other,
                      const hp_instances *instances) {
    const char *name = hp_source_name(arena, symbol);
    const char *other_name = hp_source_name(arena, other);
    const char *plain = hp_demangle(arena, name, HP_WITH_PARAMETERS);
    const char *other_plain = hp_demangle(arena, other_name, HP_WITH_PARAMETERS);
    if (strcmp(plain ? plain : name, other_plain ? other_plain : other_name) == 0)
        return false;
    /* An assembler's debug information describes each alias as a function, but without a line. */
    hp_instances own = instances ? hp_instances_named(instances, name) : (hp_instances){0};
    if (instances && (!own.count || own.items[0].line))
        return own.count && hp_instances_named(instances, other_name).count;
    /* A versioned export is usually defined under a longer, local name. */
    if (symbol->version && other->is_local && strstr(other_name, name))
        return false;
    bool is_internal = (name[0] == '_' && !plain) || (other_name[0] == '_' && !other_plain);
    return !is_internal && ((plain && other_plain) || (!symbol->is_weak && !other->is_weak));
}

static void find_folded(hp_program *program, const hp_planned *planned,
                        const hp_symbol_list *also_named, const hp_instances *instances,
                        hp_findings *folded) {
    const hp_symbol *symbol = planned->place.symbol;
    const char *aliases = "";
    size_t count = 0;
    const hp_symbol_entry *names = hp_names_of(program, &planned->function, &count);
    for (size_t i = 0; i < count; i++) {
        const hp_symbol *other = names[i].symbol;
        if (!hp_symbol_is_code(other) || strcmp(other->name, symbol->name) == 0 ||
            is_among(also_named, other))
            continue;
        if (is_folded(program->arena, symbol, other, instances))
            hp_add_finding(program->arena, folded,
                           hp_spell(program, (hp_match){planned->function.module, other}));
        else if (!*hp_symbol_suffix(other) && other->name[0] != '_')
            aliases = hp_format(program->arena, "%s %s", aliases, other->name);
    }
    if (*aliases)
        hp_notice(program, "%s has other names, which change with it:%s", planned->edit->place,
                  aliases);
}

/* Two IFUNCs may choose one implementation, as memcpy and memmove do. */
static void find_ifuncs_alike(hp_program *program, const hp_planned *planned,
                              const hp_symbol_list *also_named, hp_findings *folded) {
    hp_module *module = planned->function.module;
    HP_EACH (other, &hp_module_symtab(program, module)->symbols) {
        hp_match match = {module, other};
        if (other->type == STT_GNU_IFUNC && other->address != planned->place.symbol->address &&
            other->name[0] != '_' && !is_among(also_named, other) &&
            hp_ifunc_choice(program, match) == planned->place.address)
            hp_add_finding(program->arena, folded, hp_spell(program, match));
    }
}

hp_error *hp_check_folding(const hp_checked *checked, const hp_planned *planned,
                           const hp_symbol_list *also_named, const hp_instances *instances) {
    const hp_symbol *symbol = planned->place.symbol;
    hp_findings folded = {0};
    if (symbol && symbol->type == STT_GNU_IFUNC)
        find_ifuncs_alike(checked->program, planned, also_named, &folded);
    else if (symbol)
        find_folded(checked->program, planned, also_named, instances, &folded);
    if (folded.count && !checked->options->allow_folded)
        return hp_refuse(
            "%s shares its code with other functions, which would change too:%s\nRedirect "
            "its call sites instead, or accept that with --allow-folded.",
            planned->edit->place, folded.text);
    if (folded.count)
        hp_notice(checked->program, "these share the code of %s, and change with it:%s",
                  planned->edit->place, folded.text);
    return NULL;
}
