/* What a patch file says about the stack that its code needs. */
#pragma once

#include "elf/object.h"

bool hp_needs_executable_stack(const hp_object *object);
