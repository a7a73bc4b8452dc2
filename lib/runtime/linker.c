#include "runtime/linker.h"

#include "elf/lookup.h"
#include "process/loaded.h"
#include "program/resolve.h"

hp_module *hp_executable(const hp_program *program) {
    return hp_module_at(program, program->process->entry_point);
}

uint64_t hp_runtime_function(hp_program *program, const char *name) {
    hp_module *executable = hp_executable(program);
    hp_matches own = {0};
    hp_module_list order = {0};
    if (executable)
        hp_ignore(hp_match_name(program, executable, name, &own));
    HP_EACH (match, &own)
        if (match->symbol->type == STT_FUNC)
            return hp_match_address(*match);
    hp_ignore(hp_search_order(program, &order));
    HP_EACH (module, &order) {
        uint64_t address = hp_image_exported_function((*module)->image, name);
        if (address)
            return (*module)->bias + address;
    }
    return 0;
}

bool hp_linker_is_idle(const hp_program *program) {
    const hp_process *process = program->process;
    hp_loaded_list loaded = {0};
    hp_ignore(hp_list_loaded(process, &loaded));
    HP_EACH (module, &loaded)
        if (hp_contains(module->range, process->entry_point))
            return hp_is_linked(process, &loaded, module);
    return false;
}
