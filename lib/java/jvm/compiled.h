/* The methods that HotSpot has compiled, read from outside while it runs. */
#pragma once

#include "runtime/hotspot.h"

/* The pattern is a glob for CLASS.METHOD, with or without the signature. */
hp_error *hp_list_compiled_methods(const hp_vm *vm, const char *pattern, hotpatch_symbol **symbols);
