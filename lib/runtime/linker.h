/* What the dynamic linker has done in a process, and what it may yet do. */
#pragma once

#include "program/program.h"

hp_module *hp_executable(const hp_program *program);
/* The address of the function that the program's own code gets by this name: its own copy, or the
 * first export in the linker's order. 0 if there is none. */
uint64_t hp_runtime_function(hp_program *program, const char *name);
/* Whether the linker has finished with the program, and is not loading a library now. */
bool hp_linker_is_idle(const hp_program *program);
