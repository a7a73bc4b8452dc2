/* "return N" sets the one register that holds an integer result. A caller that expects any other
 * kind of result would read garbage. */
#include "elf/go_results.h"
#include "patch/checks/checks.h"
#include "runtime/go.h"

/* Go functions often return an error besides, and a wrong pointer is fatal to the garbage
 * collector. So an unknown result is refused here, where for C it is only noted. */
static hp_error *check_go_result(hp_program *program, const hp_planned *planned, hp_abi abi) {
    const char *name = planned->edit->place;
    hp_module *module = hp_module_at(program, planned->place.address);
    HP_ASSERT(module);
    if (abi == HP_ABI_GO_STACK)
        return hp_refuse("%s is Go code that may return its results on the stack; redirect it to a "
                         "Go function instead",
                         name);
    const hp_image *debug = hp_module_dwarf(program, module);
    hp_go_results results = debug ? hp_go_results_at(debug, planned->place.address - module->bias)
                                  : HP_GO_RESULTS_UNKNOWN;
    if (results == HP_GO_RESULTS_UNKNOWN)
        return hp_refuse("%s is a Go function whose result type is not known, because no debug "
                         "information gives it; redirect it to a Go function instead",
                         name);
    if (results != HP_GO_RETURNS_INTEGER)
        return hp_refuse("%s is a Go function that does not return exactly one integer or bool; "
                         "redirect it to a Go function instead",
                         name);
    return NULL;
}

static hp_error *check_result(hp_program *program, const hp_planned *planned,
                              hp_return_kind returns) {
    const char *name = planned->edit->place;
    hp_abi abi = hp_abi_at(program, planned->place.address);
    if (abi != HP_ABI_C)
        return check_go_result(program, planned, abi);
    switch (returns) {
    case HP_RETURNS_INTEGER:
        return NULL;
    case HP_RETURNS_UNKNOWN:
        hp_notice(program,
                  "the result type of %s is not known; \"return\" is right only if it returns an "
                  "integer, a pointer or nothing",
                  name);
        return NULL;
    case HP_RETURNS_NOTHING:
        if (planned->values.first.number)
            hp_notice(program, "%s returns nothing, so it only returns at once", name);
        return NULL;
    case HP_RETURNS_WIDE_INTEGER:
    case HP_RETURNS_FLOAT:
    case HP_RETURNS_AGGREGATE:
        break;
    }
    return hp_refuse("%s does not return an integer or a pointer; replace it with a function",
                     name);
}

hp_error *hp_check_results(const hp_checked *checked, const hp_return_kind *returns) {
    HP_EACH (planned, checked->sites)
        if (planned->edit->action == HP_RETURN)
            HP_TRY(
                check_result(checked->program, planned, returns[planned - checked->sites->items]));
    return NULL;
}
