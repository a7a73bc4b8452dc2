/* What a patch's extern means: what it means to the code that the patch replaces. */
#pragma once

#include "program/resolve.h"

typedef struct {
    hp_module_list search_order;
    hp_module_list patched;
    hp_strings files; /* the sources of the patched functions, where known */
    bool is_dynamic;  /* a linker has already bound all that the dynamic linker would not */
} hp_scope;

/* Whether a patch gets this name even from a process that lacks it. */
bool hp_is_provided_by_loader(const char *name);
/* Leaves `match` empty if nothing has the name. */
hp_error *hp_bind_name(hp_program *program, const hp_scope *scope, const char *name,
                       hp_match *match);

/* Module 0 means that the offset is from the thread pointer. */
hp_error *hp_locate_tls(hp_program *program, hp_match variable, uint64_t *module, uint64_t *offset);
