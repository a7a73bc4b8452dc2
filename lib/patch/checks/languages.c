/* Go and C cannot call each other directly: they pass arguments in different registers, and C would
 * overflow a goroutine's stack. */
#include "patch/checks/checks.h"
#include "runtime/go.h"

#include <sys/mman.h>

static const char *const abi_names[] = {
    [HP_ABI_C] = "C",
    [HP_ABI_GO_REGISTERS] = "Go",
    [HP_ABI_GO_STACK] = "Go that takes its arguments on the stack",
};

/* Constants can share a segment with code, so a mapping's protection alone does not tell. */
static bool is_function(hp_program *program, uint64_t address) {
    const hp_mapping *mapping = hp_mapping_at(program->process, address);
    hp_function function;
    return mapping && mapping->protection & PROT_EXEC &&
           (hp_is_go_code(program, address) || hp_function_at(program, address, &function));
}

/* The code that runs at present where the edit's destination is to run; 0 if the site leads to
 * none. A slot or an operand leads to code if it holds a function's address. */
static uint64_t present_code(hp_program *program, const hp_planned *planned) {
    const hp_site *site = &planned->site;
    if (hp_traits_of(planned)->holder == HP_IN_NEW_JUMP)
        return site->address;
    if (planned->format == HP_TABLE_OFFSET)
        return planned->place.base + (uint64_t)hp_load_signed(site->original, site->size);
    uint64_t held = hp_site_value(program, site, &planned->instruction, site->original);
    return hp_means_code(planned->meaning) || is_function(program, held) ? held : 0;
}

static hp_error *check_site(hp_program *program, const hp_planned *planned) {
    const hp_edit *edit = planned->edit;
    hp_value value = planned->values.first;
    uint64_t present = value.is_address ? present_code(program, planned) : 0;
    if (!present || edit->action == HP_RETURN)
        return NULL;
    hp_abi old_abi = hp_abi_at(program, present);
    hp_abi new_abi = value.in_patch ? HP_ABI_C : hp_abi_at(program, value.number);
    if (old_abi != HP_ABI_C && edit->action == HP_CALL_TO)
        return hp_refuse("%s lies in Go code, whose runtime cannot unwind through an inserted call",
                         edit->place);
    if (old_abi == new_abi)
        return NULL;
    return hp_refuse("%s cannot lead to %s: the code there now is %s, and the new code is %s. They "
                     "are called differently, and the process would crash\n%s",
                     edit->place, edit->value.text, abi_names[old_abi], abi_names[new_abi],
                     old_abi == HP_ABI_C
                         ? "Use a C function."
                         : "Redirect it to a Go function of the same signature that the program "
                           "already has, or change a constant or a branch with `set`.");
}

hp_error *hp_check_languages(const hp_checked *checked) {
    bool has_go = false;
    HP_EACH (module, &checked->program->modules)
        has_go = has_go || module->image->has_go_code;
    HP_EACH (planned, checked->sites)
        if (has_go)
            HP_TRY(check_site(checked->program, planned));
    return NULL;
}
