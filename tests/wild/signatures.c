/* Names a function in a program that has no symbols, as an operator without a debug file would.
 * A static program holds the same code of the C library as any other that was linked with it, but
 * for the bytes of addresses. So we link a reference that has symbols, and look for its code. */
#include "tests/wild/wild.h"

#include <gelf.h>

enum {
    FUNCTION_ALIGNMENT = 16,
    MIN_EQUAL_PERCENT = 75
};

typedef struct {
    const uint8_t *bytes;
    uint64_t address, size;
} code;

static code text_of(const char *path) {
    size_t size = 0;
    size_t names = 0;
    char *file = read_file(path, &size);
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(file, size);
    ck_assert(elf && elf_getshdrstrndx(elf, &names) == 0);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) &&
            strcmp(elf_strptr(elf, names, header.sh_name), ".text") == 0)
            return (code){(uint8_t *)file + header.sh_offset, header.sh_addr, header.sh_size};
    ck_abort_msg("%s has no .text", path);
    return (code){0};
}

static code reference_for(const char *name) {
    const char source[] = "int main(void) { return 0; }";
    write_file("reference.c", source, strlen(source));
    compile("reference", "gcc -static reference.c -Wl,--undefined=%s", name);
    char *line = shell(0, "nm -S reference | grep ' [TW] %s$'", name);
    uint64_t address = strtoull(line, &line, 16);
    code text = text_of("reference");
    return (code){text.bytes + (address - text.address), address, strtoull(line, NULL, 16)};
}

uint64_t find_library_function(const char *path, const char *name) {
    code wanted = reference_for(name);
    code text = text_of(path);
    uint64_t best = 0;
    uint64_t most = 0;
    uint64_t runner_up = 0;
    for (uint64_t at = -text.address % FUNCTION_ALIGNMENT; at + wanted.size <= text.size;
         at += FUNCTION_ALIGNMENT) {
        uint64_t equal = 0;
        for (uint64_t i = 0; i < wanted.size; i++)
            equal += text.bytes[at + i] == wanted.bytes[i];
        if (equal > most) {
            runner_up = most;
            most = equal;
            best = text.address + at;
        } else if (equal > runner_up) {
            runner_up = equal;
        }
    }
    ck_assert_msg(most * 100 >= wanted.size * MIN_EQUAL_PERCENT && most > runner_up,
                  "%s was not found in %s, which may have been linked with another C library", name,
                  path);
    return best;
}
