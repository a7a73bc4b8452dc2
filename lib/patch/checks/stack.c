#include "elf/stack_note.h"
#include "patch/checks/effect.h"

#include <string.h>
#include <sys/mman.h>

hp_error *hp_check_executable_stack(const hp_checked *checked) {
    const hp_object *object = checked->request->object;
    if (!object || !hp_needs_executable_stack(object))
        return NULL;
    HP_EACH (mapping, &checked->program->process->mappings)
        if (strcmp(mapping->path, "[stack]") == 0 && mapping->protection & PROT_EXEC)
            return NULL;
    return hp_refuse("the patch needs an executable stack, and the process has none\nDo not take "
                     "the address of a nested function. If the patch takes none, build it with "
                     "-Wa,--noexecstack.");
}
