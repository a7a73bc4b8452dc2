#include "runtime/v8.h"

#include "program/code.h"
#include "program/resolve.h"

#include <string.h>

hp_error *hp_has_v8(hp_program *program, bool *has_v8) {
    hp_matches found = {0};
    HP_EACH (module, &program->modules)
        HP_TRY(hp_match_name(program, module, "_ZN2v87Isolate10GetCurrentEv", &found));
    *has_v8 = found.count > 0;
    return NULL;
}

bool hp_is_v8_builtin(hp_program *program, uint64_t address) {
    static const char prefix[] = "Builtins_";
    hp_function function;
    return hp_function_at(program, address, &function) && function.symbol &&
           strncmp(function.symbol->name, prefix, strlen(prefix)) == 0;
}
