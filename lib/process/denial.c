#include "process/denial.h"

#include "arch/arch.h"
#include "process/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

hp_error *hp_blame_selinux(hp_error *error, const char *permission) {
    HP_SCRATCH(scratch);
    char *mode = NULL;
    if (!hp_succeeded(hp_read_text(&scratch, AT_FDCWD, "/sys/fs/selinux/enforce", &mode, NULL)) ||
        *mode != '1')
        return error;
    return hp_first_error(
        hp_fail(HOTPATCH_DENIED,
                "%s\nSELinux is enforcing, and has probably denied \"%s\". `ausearch -m avc -ts "
                "recent` shows the rule that is missing; see also `getsebool deny_%s`.",
                error->message, permission, permission),
        error);
}

/* The setting can be built into the kernel, where nothing shows it. So we try such a write on a
 * read-only page of our own. */
bool hp_kernel_forbids_forced_writes(void) {
    void *page = mmap(NULL, hp_page_size(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return false;
    int memory = open("/proc/self/mem", O_RDWR | O_CLOEXEC);
    bool is_forbidden =
        memory >= 0 && pwrite(memory, "", 1, (off_t)(uintptr_t)page) < 0 && errno == EIO;
    if (memory >= 0)
        close(memory);
    munmap(page, hp_page_size());
    return is_forbidden;
}
