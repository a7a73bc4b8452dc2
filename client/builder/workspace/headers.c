#include "client/builder/workspace/headers.h"

#include "client/builder/support/files.h"

#include <stdlib.h>
#include <string.h>

extern const char embedded_patch_h[], embedded_patch_h_end[];
extern const char embedded_shadow_h[], embedded_shadow_h_end[];

hp_error *headers_provide(const char *directory) {
    HP_SCRATCH(scratch);
    HP_TRY(directory_make(hp_format(&scratch, "%s/hotpatch", directory)));
    HP_TRY(file_write(hp_format(&scratch, "%s/hotpatch/patch.h", directory), embedded_patch_h,
                      (uintptr_t)embedded_patch_h_end - (uintptr_t)embedded_patch_h));
    return file_write(hp_format(&scratch, "%s/hotpatch/shadow.h", directory), embedded_shadow_h,
                      (uintptr_t)embedded_shadow_h_end - (uintptr_t)embedded_shadow_h);
}

hp_error *headers_expose(const char *directory) {
    static const char *const variables[] = {"C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"};
    HP_SCRATCH(scratch);
    for (size_t i = 0; i < HP_COUNT(variables); i++) {
        const char *others = getenv(variables[i]);
        /* An empty element would mean the working directory. */
        const char *path =
            others && *others ? hp_format(&scratch, "%s:%s", others, directory) : directory;
        if (setenv(variables[i], path, 1) != 0)
            return hp_fail_errno("cannot set %s", variables[i]);
    }
    return NULL;
}
