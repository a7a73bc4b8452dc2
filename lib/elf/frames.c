#include "elf/frames.h"

#include "arch/arch.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>

static size_t encoded_size(uint8_t encoding) {
    static const uint8_t sizes[8] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    return sizes[encoding & 7];
}

static int next_entry(const hp_frames *frames, uint64_t offset, Dwarf_Off *next,
                      Dwarf_CFI_Entry *entry) {
    static const unsigned char ident[EI_NIDENT] = {
        [EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB};
    Elf_Data data = {.d_buf = (void *)frames->bytes, .d_size = hp_size(frames->section)};
    return offset < data.d_size ? dwarf_next_cfi(ident, &data, true, offset, next, entry) : 1;
}

/* The encoding that goes with a letter of the CIE's augmentation: R for a function's address, L for
 * the pointer to its exception table. */
static uint8_t encoding_for(const Dwarf_CIE *cie, char wanted, uint8_t otherwise) {
    size_t at = 0;
    for (const char *letter = cie->augmentation; *letter && at < cie->augmentation_data_size;
         letter++) {
        if (*letter == wanted)
            return cie->augmentation_data[at];
        if (*letter == 'L' || *letter == 'R')
            at++;
        else if (*letter == 'P')
            at += 1 + encoded_size(cie->augmentation_data[at]);
    }
    return otherwise;
}

static bool cie_of(const hp_frames *frames, const Dwarf_CFI_Entry *fde, Dwarf_CFI_Entry *cie) {
    Dwarf_Off next = 0;
    return !dwarf_cfi_cie_p(fde) && next_entry(frames, fde->fde.CIE_pointer, &next, cie) == 0 &&
           dwarf_cfi_cie_p(cie);
}

static uint64_t decode_pointer(const hp_frames *frames, const uint8_t *at, uint8_t encoding) {
    size_t size = encoded_size(encoding);
    uint64_t value =
        encoding & DW_EH_PE_signed ? (uint64_t)hp_load_signed(at, size) : hp_load(at, size);
    if ((encoding & 0x70) == DW_EH_PE_pcrel)
        value += frames->section.start + (uint64_t)(at - frames->bytes);
    return value;
}

static bool function_of(const hp_frames *frames, const Dwarf_CFI_Entry *fde, hp_range *function) {
    Dwarf_CFI_Entry cie;
    if (!cie_of(frames, fde, &cie))
        return false;
    uint8_t encoding = encoding_for(&cie.cie, 'R', DW_EH_PE_absptr);
    size_t size = encoded_size(encoding);
    const uint8_t *at = fde->fde.start;
    if (size == 0 || fde->fde.end - at < (ptrdiff_t)(2 * size))
        return false;
    *function = hp_span(decode_pointer(frames, at, encoding), hp_load(at + size, size));
    return true;
}

hp_error *hp_frames_of_bytes(hp_arena *arena, const uint8_t *bytes, hp_range section,
                             hp_frames *frames) {
    *frames = (hp_frames){.bytes = bytes, .section = section};
    Dwarf_CFI_Entry entry;
    Dwarf_Off next = 0;
    for (uint64_t offset = 0; next_entry(frames, offset, &next, &entry) == 0; offset = next) {
        hp_range function;
        if (function_of(frames, &entry, &function) && hp_size(function))
            HP_PUSH(arena, &frames->index, (hp_frame_entry){function, section.start + offset});
    }
    HP_SORT(&frames->index, hp_compare_starts);
    return NULL;
}

static bool use_search_table(const hp_image *image, hp_frames *frames) {
    /* Version 1, a 4-byte relative pointer to .eh_frame, a count, and pairs of 4-byte offsets. */
    const uint64_t usual_layout = 0x3b031b01;
    const size_t header_size = 12;
    const Elf64_Phdr *segment = hp_image_segment(image, PT_GNU_EH_FRAME);
    size_t available = 0;
    const uint8_t *header = segment ? hp_image_bytes(image, segment->p_vaddr, &available) : NULL;
    if (!header || available < header_size || hp_load(header, 4) != usual_layout ||
        hp_load(header + 8, 4) > (available - header_size) / 8)
        return false;
    uint64_t section = segment->p_vaddr + 4 + (uint64_t)hp_load_signed(header + 4, 4);
    const uint8_t *bytes = hp_image_bytes(image, section, &available);
    if (!bytes)
        return false;
    *frames = (hp_frames){.bytes = bytes,
                          .section = hp_span(section, available),
                          .table = header + header_size,
                          .table_count = hp_load(header + 8, 4),
                          .table_base = segment->p_vaddr};
    return true;
}

hp_error *hp_frames_of_image(const hp_image *image, hp_frames *frames) {
    if (use_search_table(image, frames))
        return NULL;
    hp_range section = hp_image_section(image, ".eh_frame");
    size_t available = 0;
    const uint8_t *bytes = hp_image_bytes(image, section.start, &available);
    return hp_frames_of_bytes(image->arena, bytes,
                              hp_span(section.start, hp_min(hp_size(section), available)), frames);
}

static uint64_t table_value(const hp_frames *frames, size_t row, size_t column) {
    return frames->table_base + (uint64_t)hp_load_signed(frames->table + row * 8 + column * 4, 4);
}

static bool search_table(const hp_frames *frames, uint64_t address, hp_frame_entry *found) {
    size_t low = 0;
    for (size_t high = frames->table_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (table_value(frames, middle, 0) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return false;
    Dwarf_CFI_Entry entry;
    Dwarf_Off next = 0;
    found->entry = table_value(frames, low - 1, 1);
    return next_entry(frames, found->entry - frames->section.start, &next, &entry) == 0 &&
           function_of(frames, &entry, &found->function);
}

bool hp_frames_find(const hp_frames *frames, uint64_t address, hp_frame_entry *found) {
    hp_frame_entry entry = {0};
    size_t rank = HP_RANK(&frames->index, address);
    if (rank)
        entry = frames->index.items[rank - 1];
    else if (!search_table(frames, address, &entry))
        return false;
    if (!hp_contains(entry.function, address))
        return false;
    *found = entry;
    return true;
}

/* An exception table starts with the encoding of its landing pads' base, then that base unless it
 * is omitted, then the encoding of its table of types. */
static bool has_type_table(const hp_image *image, uint64_t table) {
    size_t available = 0;
    const uint8_t *bytes = hp_image_bytes(image, table, &available);
    return !bytes || available < 2 || bytes[0] != DW_EH_PE_omit || bytes[1] != DW_EH_PE_omit;
}

static bool may_catch(const hp_image *image, const hp_frames *frames, const Dwarf_CFI_Entry *fde) {
    Dwarf_CFI_Entry cie;
    if (!cie_of(frames, fde, &cie))
        return true;
    uint8_t encoding = encoding_for(&cie.cie, 'L', DW_EH_PE_omit);
    if (encoding == DW_EH_PE_omit)
        return false;
    /* The pointer follows the function's start, its size, and one byte of length. */
    size_t offset = 2 * encoded_size(encoding_for(&cie.cie, 'R', DW_EH_PE_absptr)) + 1;
    size_t size = encoded_size(encoding);
    if (size == 0 || fde->fde.end - fde->fde.start < (ptrdiff_t)(offset + size))
        return true;
    const uint8_t *pointer = fde->fde.start + offset;
    return hp_load(pointer, size) &&
           has_type_table(image, decode_pointer(frames, pointer, encoding));
}

bool hp_image_catches_exceptions(const hp_image *image) {
    hp_frames frames = {0};
    Dwarf_CFI_Entry entry;
    Dwarf_Off next = 0;
    if (!hp_succeeded(hp_frames_of_image(image, &frames)))
        return true;
    for (size_t i = 0; i < frames.table_count + frames.index.count; i++) {
        uint64_t at = frames.table ? table_value(&frames, i, 1) : frames.index.items[i].entry;
        if (next_entry(&frames, at - frames.section.start, &next, &entry) != 0 ||
            may_catch(image, &frames, &entry))
            return true;
    }
    return false;
}

static void end_rules(void *rules) {
    dwarf_cfi_end(rules);
}

hp_frame_rules *hp_frame_rules_of(const hp_image *image) {
    Dwarf_CFI *rules = dwarf_getcfi_elf(image->elf);
    return rules && hp_succeeded(hp_defer(image->arena, end_rules, rules)) ? rules : NULL;
}

/* False unless the register keeps its value (offset 0), or is saved at an offset from the CFA. */
static bool find_saved(Dwarf_Frame *frame, int number, int64_t *offset) {
    Dwarf_Op storage[3];
    Dwarf_Op *operations = NULL;
    size_t count = 0;
    if (dwarf_frame_register(frame, number, storage, &operations, &count) != 0)
        return false;
    bool is_saved = count == 2 && operations[0].atom == DW_OP_call_frame_cfa &&
                    operations[1].atom == DW_OP_plus_uconst;
    *offset = is_saved ? (int64_t)operations[1].number : 0;
    return is_saved || (count == 0 && !operations);
}

static bool keeps_stack_pointer_in_frame(Dwarf_Frame *frame) {
    Dwarf_Op storage[3];
    Dwarf_Op *operations = NULL;
    size_t count = 0;
    return dwarf_frame_register(frame, HP_DWARF_STACK_POINTER, storage, &operations, &count) == 0 &&
           count == 2 && operations[0].atom == DW_OP_call_frame_cfa &&
           operations[1].atom == DW_OP_stack_value;
}

bool hp_frame_rule_at(hp_frame_rules *rules, uint64_t address, hp_frame_rule *rule) {
    Dwarf_Frame *frame = NULL;
    if (!rules || dwarf_cfi_addrframe(rules, address, &frame) != 0)
        return false;
    Dwarf_Op storage[3];
    Dwarf_Op *operations = NULL;
    size_t count = 0;
    bool is_signal = false;
    int return_address = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    *rule = (hp_frame_rule){.base = -1};
    rule->is_outermost =
        dwarf_frame_register(frame, return_address, storage, &operations, &count) == 0 &&
        count == 0 && operations == storage;
    if (dwarf_frame_cfa(frame, &operations, &count) == 0 && count == 1 &&
        operations[0].atom == DW_OP_bregx) {
        rule->base = (int)operations[0].number;
        rule->offset = (int64_t)operations[0].number2;
    }
    rule->is_plain =
        !is_signal &&
        (rule->base == HP_DWARF_STACK_POINTER || rule->base == HP_DWARF_FRAME_POINTER) &&
        keeps_stack_pointer_in_frame(frame) &&
        find_saved(frame, HP_DWARF_FRAME_POINTER, &rule->frame_pointer_at) &&
        find_saved(frame, return_address, &rule->return_address_at) &&
        (rule->return_address_at || HP_HAS_LINK_REGISTER);
    free(frame);
    return true;
}
