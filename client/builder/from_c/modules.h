/* The files of the libraries that a target runs with. */
#pragma once

#include "client/builder/builder.h"
#include "client/builder/from_c/pins.h"

/* Appends those that the process has mapped, if the target is /proc/PID/exe, and otherwise those
 * that it would load at its start. `unreadable` gains the mapped ones that cannot be opened. */
hp_error *modules_find_libraries(const builder *run, hp_module_files *files,
                                 hp_strings *unreadable);
