#include "daemon/config.h"

#include "daemon/log.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>

static const char *directory = CONFIG_DEFAULT;

void config_set_directory(const char *path) {
    directory = path && *path ? path : CONFIG_DEFAULT;
}

const char *config_directory(void) {
    return directory;
}

void config_warn_if_missing(void) {
    struct stat file;
    if (strcmp(directory, CONFIG_DEFAULT) != 0 && stat(directory, &file) != 0 && errno == ENOENT)
        log_message(
            LOG_WARNING,
            "there is no folder %s, so no signature is checked and no program is left alone",
            directory);
}
