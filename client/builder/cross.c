#include "client/builder/cross.h"

#include "arch/toolchains.h"
#include "client/builder/from_binaries/packages.h"
#include "client/builder/support/files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* NULL for whatever else the file is; opening it as a target will tell. */
static const hp_toolchain *toolchain_of_file(const char *path) {
    Elf64_Ehdr header;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    bool is_elf = pread(fd, &header, sizeof header, 0) == (ssize_t)sizeof header &&
                  memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
    close(fd);
    return is_elf ? hp_toolchain_of(header.e_machine) : NULL;
}

hp_error *cross_hand_over(const builder *run, char **argv) {
    const char *target = run->target_path;
    const char *architecture = NULL;
    if (run->new_path && is_package(target))
        HP_TRY(package_architecture(run, target, &architecture));
    const hp_toolchain *tools =
        architecture ? hp_toolchain_of_debian(architecture) : toolchain_of_file(target);
    if (!tools || tools->machine == HP_MACHINE)
        return NULL;
    char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return hp_fail_errno("cannot find our own program");
    HP_TRY(hp_defer(run->arena, free, self));
    const char *other = hp_format(run->arena, "%.*shotpatch-build-%s", (int)(basename(self) - self),
                                  self, tools->folder);
    if (!file_exists(other))
        return hp_refuse("%s is for %s, and there is no %s to build for that; run hotpatch-build "
                         "on such a machine",
                         target, hp_machine_name(tools->machine), other);
    directory_remove(run->scratch);
    execv(other, argv);
    return hp_fail_errno("cannot run %s", other);
}
