#include "elf/gaps.h"

#include <gelf.h>

static bool in_one_segment(const hp_image *image, hp_range range) {
    HP_EACH (segment, &image->segments)
        if (segment->p_type == PT_LOAD &&
            hp_covers(hp_span(segment->p_vaddr, segment->p_filesz), range))
            return true;
    return false;
}

hp_range hp_image_gap_at(const hp_image *image, uint64_t address) {
    const hp_range none = {address, address};
    hp_range gap = {address, UINT64_MAX};
    bool follows_code = false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header))
            return none;
        hp_range range = hp_span(header.sh_addr, header.sh_size);
        if (!(header.sh_flags & SHF_ALLOC) || !header.sh_size)
            continue;
        if (range.end == address && header.sh_flags & SHF_EXECINSTR)
            follows_code = true;
        else if (range.end > address)
            gap.end = hp_min(gap.end, hp_max(range.start, address));
    }
    return follows_code && in_one_segment(image, gap) ? gap : none;
}
