/* The directory with the operator's settings. Its files are read anew wherever they are needed. */
#pragma once

#define CONFIG_DEFAULT "/etc/hotpatch"

/* NULL and "" mean the default. The text must outlast the daemon. */
void config_set_directory(const char *path);
const char *config_directory(void);
/* Logs a warning if another directory than the default was named, and is not there. */
void config_warn_if_missing(void);
