#include "runtime/bridge.h"

#include "elf/lookup.h"

#include <dwarf.h>
#include <string.h>
#include <sys/mman.h>

extern const uint8_t hp_bridge_image[], hp_bridge_image_end[];

static size_t image_size(void) {
    return (uintptr_t)hp_bridge_image_end - (uintptr_t)hp_bridge_image;
}

uint64_t hp_bridge_table_size(void) {
    return hp_align_up(sizeof(hp_bridge_table), hp_page_size());
}

uint64_t hp_bridge_code_size(void) {
    return hp_align_up(image_size(), hp_page_size());
}

hp_error *hp_bridge_find(const hp_process *process, hp_bridge_header *header) {
    HP_EACH (mapping, &process->mappings) {
        const hp_mapping *before = hp_mapping_at(process, mapping->range.start - 1);
        if (mapping->protection != (PROT_READ | PROT_EXEC) || mapping->inode || !before ||
            before->protection != PROT_READ || before->inode ||
            hp_read_some(process, mapping->range.start - sizeof *header, header, sizeof *header) !=
                sizeof *header ||
            memcmp(header->magic, HP_BRIDGE_MAGIC, sizeof header->magic) != 0 ||
            header->code != mapping->range.start)
            continue;
        if (header->version == HP_BRIDGE_VERSION)
            return NULL;
        return hp_refuse("it holds an unwind bridge of version %u, and this release knows version "
                         "%u; use a newer hotpatch",
                         header->version, HP_BRIDGE_VERSION);
    }
    *header = (hp_bridge_header){0};
    return NULL;
}

static hp_bridge_entry describe(const hp_bridge_header *header, uint64_t address, hp_range code,
                                uint64_t eh_frame) {
    uint64_t size = hp_size(code);
    uint64_t eh_frame_hdr = address + offsetof(hp_bridge_entry, eh_frame_hdr) - code.start;
    uint64_t name = header->code - sizeof *header + offsetof(hp_bridge_header, name);
    hp_bridge_entry entry = {
        code.start,
        code.end,
        {{PT_LOAD, PF_R | PF_X, .p_filesz = size, .p_memsz = size, .p_align = hp_page_size()},
         {PT_GNU_EH_FRAME, PF_R, .p_vaddr = eh_frame_hdr, .p_filesz = sizeof entry.eh_frame_hdr,
          .p_memsz = sizeof entry.eh_frame_hdr, .p_align = 4}},
        {1, DW_EH_PE_absptr, DW_EH_PE_omit, DW_EH_PE_omit},
        .link_map = {code.start, name}};
    memcpy(entry.eh_frame_hdr + 4, &eh_frame, sizeof eh_frame);
    return entry;
}

static hp_error *write_entry(const hp_process *process, uint64_t address,
                             const hp_bridge_entry *entry) {
    const uint8_t is_complete = 1;
    HP_TRY(hp_write_verified(process, address, entry, sizeof *entry));
    return hp_write_verified(process, address + offsetof(hp_bridge_entry, is_complete),
                             &is_complete, sizeof is_complete);
}

hp_error *hp_bridge_add(const hp_process *process, const hp_bridge_header *header, hp_range code,
                        uint64_t eh_frame) {
    uint64_t address = header->code - sizeof(hp_bridge_table);
    hp_bridge_entry entry;
    for (size_t i = 0; i < HP_BRIDGE_CAPACITY; i++, address += sizeof entry) {
        HP_TRY(hp_read(process, address, &entry, sizeof entry));
        if (entry.is_complete && entry.start == code.start)
            return NULL;
        if (entry.is_complete)
            continue;
        entry = describe(header, address, code, eh_frame);
        return write_entry(process, address, &entry);
    }
    return hp_refuse("it has had %u different patches with code, which is the limit",
                     HP_BRIDGE_CAPACITY - 1);
}

hp_error *hp_bridge_install(const hp_process *process, hp_bridge_header *header) {
    static const char *const names[] = {
        [HP_FIND_OBJECT] = "hotpatch_find_object", [HP_ITERATE_PHDR] = "hotpatch_iterate_phdr"};
    HP_SCRATCH(scratch);
    uint8_t *bytes = NULL;
    hp_image *image = NULL;
    HP_NEW(&scratch, bytes, image_size());
    memcpy(bytes, hp_bridge_image, image_size());
    HP_TRY(hp_image_from_memory(&scratch, bytes, image_size(), &image));
    const Elf64_Phdr *text = hp_image_segment(image, PT_LOAD);
    const Elf64_Phdr *eh_frame_hdr = hp_image_segment(image, PT_GNU_EH_FRAME);
    HP_ASSERT(text && text->p_flags & PF_X && text->p_vaddr == 0 && eh_frame_hdr);
    HP_TRY(hp_write_verified(process, header->code, bytes, text->p_filesz));

    memcpy(header->magic, HP_BRIDGE_MAGIC, sizeof header->magic);
    memcpy(header->name, HP_BRIDGE_LIBRARY_NAME, sizeof HP_BRIDGE_LIBRARY_NAME);
    header->version = HP_BRIDGE_VERSION;
    for (size_t i = 0; i < HP_LOOKUP_COUNT; i++)
        header->wrappers[i] = header->code + hp_image_exported_function(image, names[i]);
    /* A visitor of dl_iterate_phdr may throw, so the bridge's own code is the first entry. */
    HP_TRY(hp_bridge_add(process, header, hp_span(header->code, hp_bridge_code_size()),
                         header->code + hp_image_section(image, ".eh_frame").start));
    /* Last, so that no half-made bridge is ever found. */
    return hp_write_verified(process, header->code - sizeof *header, header, sizeof *header);
}
