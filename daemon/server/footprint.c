#include "daemon/server/footprint.h"

#include <link.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

static int shed_module(struct dl_phdr_info *module, size_t size, void *context) {
    (void)size, (void)context;
    uintptr_t page_mask = (uintptr_t)getpagesize() - 1;
    for (size_t i = 0; module->dlpi_addr != getauxval(AT_SYSINFO_EHDR) && i < module->dlpi_phnum;
         i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uintptr_t start = (module->dlpi_addr + segment->p_vaddr + page_mask) & ~page_mask;
        uintptr_t end = (module->dlpi_addr + segment->p_vaddr + segment->p_filesz) & ~page_mask;
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && start < end)
            madvise((void *)start, end - start, MADV_DONTNEED); // NOLINT(performance-no-int-to-ptr)
    }
    return 0;
}

void footprint_shed(void) {
    dl_iterate_phdr(shed_module, NULL);
}
