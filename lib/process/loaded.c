#include "process/loaded.h"

#include "arch/arch.h"

#include <fcntl.h>
#include <link.h>
#include <linux/kcmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_SEGMENTS = 64,
    MAX_BUILD_ID = 64,
    MAX_DYNAMIC_ENTRIES = 256
};

static const char *build_id_in(const hp_process *process, const Elf64_Phdr *segment,
                               uint64_t bias) {
    uint8_t notes[HP_PAGE];
    size_t size = hp_read_some(process, bias + segment->p_vaddr, notes,
                               hp_min(segment->p_filesz, sizeof notes));
    uint64_t alignment = segment->p_align == 8 ? 8 : 4;
    Elf64_Nhdr note;
    for (uint64_t at = 0; at + sizeof note <= size;) {
        memcpy(&note, notes + at, sizeof note);
        uint64_t value = hp_align_up(at + sizeof note + note.n_namesz, alignment);
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            note.n_descsz <= MAX_BUILD_ID && value + note.n_descsz <= size &&
            memcmp(notes + at + sizeof note, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0)
            return hp_hex(process->arena, notes + value, note.n_descsz, "");
        at = hp_align_up(value + note.n_descsz, alignment);
    }
    return "";
}

static size_t read_segments(const hp_process *process, uint64_t start, Elf64_Phdr *segments) {
    Elf64_Ehdr header;
    if (hp_read_some(process, start, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return 0;
    return hp_read_some(process, start + header.e_phoff, segments,
                        hp_min(header.e_phnum, MAX_SEGMENTS) * sizeof *segments) /
           sizeof *segments;
}

/* False for a file that the process only reads. */
static bool read_module(const hp_process *process, uint64_t start, hp_loaded *module) {
    Elf64_Phdr segments[MAX_SEGMENTS];
    const Elf64_Phdr *end = segments + read_segments(process, start, segments);
    const Elf64_Phdr *first = segments;
    while (first < end && first->p_type != PT_LOAD)
        first++;
    if (first == end)
        return false;
    uint64_t bias = start - hp_align_down(first->p_vaddr, HP_PAGE);
    bool runs = false;
    *module = (hp_loaded){.build_id = "", .range = {start, start}};
    for (const Elf64_Phdr *segment = segments; segment < end; segment++) {
        hp_range range = hp_span(bias + segment->p_vaddr, segment->p_memsz);
        if (segment->p_type == PT_LOAD) {
            const hp_mapping *mapping = hp_mapping_at(process, range.start);
            runs = runs || (segment->p_flags & PF_X && mapping && mapping->protection & PROT_EXEC);
            module->range.end = hp_max(module->range.end, range.end);
        } else if (segment->p_type == PT_NOTE && !*module->build_id) {
            module->build_id = build_id_in(process, segment, bias);
        } else if (segment->p_type == PT_DYNAMIC) {
            module->dynamic = range;
        } else if (segment->p_type == PT_GNU_RELRO) {
            module->read_only_when_linked =
                (hp_range){hp_align_down(range.start, HP_PAGE), hp_align_down(range.end, HP_PAGE)};
        }
    }
    return runs;
}

/* Spares the process a page fault in each data file that it maps. */
static bool is_followed_by_code(const hp_mappings *all, const hp_mapping *first) {
    const size_t reach = 4;
    for (const hp_mapping *next = first; next < all->items + all->count && next < first + reach;
         next++)
        if (next->protection & PROT_EXEC)
            return true;
    return false;
}

hp_error *hp_list_loaded(const hp_process *process, hp_loaded_list *list) {
    HP_EACH (mapping, &process->mappings) {
        hp_loaded module;
        /* A small file's first page is mapped once for each segment. */
        bool is_known =
            list->count && hp_contains(list->items[list->count - 1].range, mapping->range.start);
        if (!is_known && mapping->inode && !mapping->offset && !mapping->is_shared &&
            is_followed_by_code(&process->mappings, mapping) &&
            read_module(process, mapping->range.start, &module))
            HP_PUSH(process->arena, list, module);
    }
    return hp_arena_check(process->arena);
}

/* The linker takes the write permission away as its last step with a module. */
static bool is_relocated(const hp_process *process, const hp_loaded *module) {
    if (!hp_size(module->read_only_when_linked))
        return true;
    const hp_mapping *mapping = hp_mapping_at(process, module->read_only_when_linked.start);
    const hp_mapping *last = hp_mapping_at(process, module->range.end - 1);
    /* It first reserves the whole range read-only, from the file's start. */
    bool is_reserved_only = last && last->inode && !(last->protection & PROT_WRITE) &&
                            module->range.end > module->read_only_when_linked.end;
    return mapping && mapping->protection == PROT_READ && !is_reserved_only;
}

static bool linker_is_at_rest(const hp_process *process, const hp_loaded *program) {
    Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
    size_t size = hp_read_some(process, program->dynamic.start, entries,
                               hp_min(sizeof entries, hp_size(program->dynamic)));
    for (size_t i = 0; i < size / sizeof *entries && entries[i].d_tag != DT_NULL; i++) {
        struct r_debug state;
        if (entries[i].d_tag == DT_DEBUG)
            return hp_read_some(process, entries[i].d_un.d_ptr, &state, sizeof state) ==
                       sizeof state &&
                   state.r_state == RT_CONSISTENT;
    }
    return true;
}

bool hp_is_linked(const hp_process *process, const hp_loaded_list *list, const hp_loaded *module) {
    if (hp_is_in_exec(process))
        return false;
    /* Not every static program protects itself, and none has a linker at work on it. */
    if (!process->interpreter && hp_contains(module->range, process->entry_point))
        return true;
    HP_EACH (other, list) {
        bool is_program = hp_contains(other->range, process->entry_point);
        bool is_needed =
            process->interpreter && (is_program || hp_contains(other->range, process->interpreter));
        if (is_needed &&
            (!is_relocated(process, other) || (is_program && !linker_is_at_rest(process, other))))
            return false;
    }
    return is_relocated(process, module);
}

bool hp_is_file_page(const hp_process *process, uint64_t address) {
    const uint64_t file_page = UINT64_C(1) << 61;
    uint64_t entry = 0;
    uint8_t byte = 0;
    /* The read makes the page present. */
    int fd = hp_read_some(process, address, &byte, 1)
                 ? openat(process->directory, "pagemap", O_RDONLY | O_CLOEXEC)
                 : -1;
    if (fd < 0)
        return false;
    ssize_t count = pread(fd, &entry, sizeof entry, (off_t)(address / HP_PAGE * sizeof entry));
    close(fd);
    return count == sizeof entry && entry & file_page;
}

bool hp_borrows_parents_memory(const hp_process *process) {
    char *status = NULL;
    return hp_succeeded(
               hp_read_text(process->arena, process->directory, "status", &status, NULL)) &&
           syscall(SYS_kcmp, process->pid, strtol(hp_status_field(status, "PPid"), NULL, 10),
                   KCMP_VM, 0, 0) == 0;
}
