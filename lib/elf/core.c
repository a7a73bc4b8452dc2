#include "elf/core.h"

#include "arch/arch.h"

#include <gelf.h>
#include <string.h>
#include <sys/procfs.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_NOTES_SIZE (UINT64_C(1) << 30)

static void end_elf(void *elf) {
    elf_end(elf);
}

static void read_notes(Elf *elf, const GElf_Phdr *segment, hp_core *core) {
    static const char jvm[] = "/libjvm.so";
    Elf_Data *data =
        segment->p_filesz <= MAX_NOTES_SIZE
            ? elf_getdata_rawchunk(elf, (int64_t)segment->p_offset, segment->p_filesz, ELF_T_NHDR)
            : NULL;
    GElf_Nhdr note;
    size_t name = 0;
    size_t at = 0;
    for (size_t next = 0; data && (next = gelf_getnote(data, next, &note, &name, &at));) {
        const char *contents = (const char *)data->d_buf + at;
        struct elf_prpsinfo process;
        if (note.n_type == NT_FILE)
            core->has_jvm = memmem(contents, note.n_descsz, jvm, sizeof jvm - 1) != NULL;
        if (note.n_type != NT_PRPSINFO || note.n_descsz != sizeof process)
            continue;
        memcpy(&process, contents, sizeof process);
        memcpy(core->command, process.pr_fname, sizeof core->command - 1);
        core->pid = process.pr_pid;
    }
}

hp_error *hp_core_open(hp_arena *arena, int fd, hp_core *core) {
    struct stat file;
    GElf_Ehdr header;
    size_t count = 0;
    bool has_data = false;
    *core = (hp_core){.fd = fd};
    elf_version(EV_CURRENT);
    Elf *elf = fstat(fd, &file) == 0 ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
    if (elf)
        HP_TRY(hp_defer(arena, end_elf, elf));
    if (!elf || !gelf_getehdr(elf, &header))
        return hp_refuse("that is not a core file; a compressed one must be unpacked first, as by "
                         "`coredumpctl dump -o FILE`");
    if (header.e_type != ET_CORE)
        return hp_refuse("that is not a core file, but a program, a library or an object");
    if (header.e_machine != HP_MACHINE || header.e_ident[EI_CLASS] != ELFCLASS64)
        return hp_refuse("the core file is not from an " HP_MACHINE_NAME " process");
    if (elf_getphdrnum(elf, &count) != 0)
        return hp_refuse("the core file is damaged: %s", elf_errmsg(-1));
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr one;
        if (!gelf_getphdr(elf, (int)i, &one))
            return hp_refuse("the core file is damaged: %s", elf_errmsg(-1));
        uint64_t stored =
            hp_min(one.p_filesz, hp_size((hp_range){one.p_offset, (uint64_t)file.st_size}));
        core->is_cut_short |= stored < one.p_filesz;
        if (one.p_type == PT_NOTE)
            read_notes(elf, &one, core);
        if (one.p_type != PT_LOAD)
            continue;
        has_data |= one.p_flags & PF_W && stored;
        HP_PUSH(arena, &core->segments,
                (hp_core_segment){hp_span(one.p_vaddr, one.p_memsz), one.p_offset,
                                  hp_min(stored, one.p_memsz), one.p_flags == (PF_R | PF_X)});
    }
    HP_SORT(&core->segments, hp_compare_starts);
    return has_data
               ? NULL
               : hp_refuse("the core file holds none of the process's own memory, so it cannot "
                           "tell of patches; see RLIMIT_CORE and coredump_filter");
}

bool hp_core_read(const hp_core *core, uint64_t address, void *bytes, size_t size) {
    for (size_t done = 0, count = 0; done < size; done += count) {
        size_t rank = HP_RANK(&core->segments, address + done);
        if (!rank)
            return false;
        const hp_core_segment *segment = &core->segments.items[rank - 1];
        uint64_t at = address + done - segment->range.start;
        count = hp_min(size - done, hp_size((hp_range){at, segment->stored}));
        if (!count || pread(core->fd, (char *)bytes + done, count, (off_t)(segment->offset + at)) !=
                          (ssize_t)count)
            return false;
    }
    return true;
}
