/* Looks up a patch's externs, so that each name means what it means to the replaced code. */
#pragma once

#include "program/resolve.h"

typedef struct {
    hp_module_list search_order;
    hp_module_list patched;
    hp_strings files; /* the sources of the patched functions, where known */
    bool is_dynamic;  /* look at exported symbols only: hotpatch-build has bound the rest */
} hp_scope;

/* What code with TLS descriptors calls the start of its own module's thread-local block. */
#define HP_TLS_MODULE_BASE "_TLS_MODULE_BASE_"

/* Whether a patch gets this name even from a process that lacks it. */
bool hp_is_provided_by_loader(const char *name);
/* Leaves `match` empty if nothing has the name. */
hp_error *hp_bind_name(hp_program *program, const hp_scope *scope, const char *name,
                       hp_match *match);

/* Module 0 means that the offset is from the thread pointer. */
hp_error *hp_locate_tls(hp_program *program, hp_match variable, uint64_t *module, uint64_t *offset);
