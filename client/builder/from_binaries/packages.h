/* Debian packages, and the modules that two versions of one have in common. */
#pragma once

#include "client/builder/builder.h"

/* Where two builds of a module are, and what to call them. */
typedef struct {
    const char *old, *new;
    const char *old_label, *new_label;
} module_paths;

typedef HP_VECTOR(module_paths) module_list;

bool is_package(const char *path);
/* As Debian names it. */
hp_error *package_architecture(const builder *run, const char *path, const char **name);
/* `root` lasts as long as the run's scratch directory. */
hp_error *package_unpack(builder *run, const char *path, const char **root);
/* Lists the programs and libraries of the old package with their successors in the new. */
hp_error *packages_pair_modules(builder *run, const char *old_root, const char *new_root,
                                module_list *modules);
