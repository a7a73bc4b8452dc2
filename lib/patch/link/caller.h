/* dlsym and dlopen take their return address to mean "the calling module". That decides what
 * RTLD_NEXT finds, and which search path, $ORIGIN and namespace apply. A patch lies in no module,
 * so its calls of these functions return through an instruction of the patched module. */
#pragma once

#include "patch/link/link.h"
#include "program/program.h"

/* Sets `return_through` in the bindings of such functions. */
hp_error *hp_keep_calling_module(hp_program *program, const hp_module_list *patched, hp_link *link);
