#include "elf/stack_note.h"

#include <gelf.h>
#include <string.h>

bool hp_needs_executable_stack(const hp_object *object) {
    Elf *elf = elf_memory((char *)object->file, object->file_size);
    bool is_needed = false;
    HP_EACH (section, &object->sections) {
        GElf_Shdr header;
        if (section->name && strcmp(section->name, ".note.GNU-stack") == 0 &&
            gelf_getshdr(elf_getscn(elf, (size_t)(section - object->sections.items)), &header))
            is_needed = is_needed || header.sh_flags & SHF_EXECINSTR;
    }
    elf_end(elf);
    return is_needed;
}
