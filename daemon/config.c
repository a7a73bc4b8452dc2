#include "daemon/config.h"

static const char *directory = CONFIG_DEFAULT;

void config_set_directory(const char *path) {
    directory = path && *path ? path : CONFIG_DEFAULT;
}

const char *config_directory(void) {
    return directory;
}
