#include "daemon/symbol_directory.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

const char *symbol_directory(void) {
    static char path[PATH_MAX];
    const char *service = getenv("CACHE_DIRECTORY");
    const char *session = getenv("XDG_RUNTIME_DIR");
    struct stat found;
    if (service)
        snprintf(path, sizeof path, "%s", service);
    else
        snprintf(path, sizeof path, "%s/hotpatch-symbols-%u", session ? session : "/tmp",
                 geteuid());
    mkdir(path, 0711);
    bool is_ours = lstat(path, &found) == 0 && S_ISDIR(found.st_mode) &&
                   found.st_uid == geteuid() && !(found.st_mode & (S_IWGRP | S_IWOTH));
    return is_ours ? path : NULL;
}
