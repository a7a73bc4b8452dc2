/* Code that a managed runtime owns. The runtime moves, rewrites and frees it at will, so it is
 * neither patched nor jumped to. */
#pragma once

#include "program/program.h"

/* Filled in on first use; start with it zeroed. */
typedef struct {
    bool are_known;
    bool has_v8;
    hp_range hotspot_code;
} hp_managed_runtimes;

/* Whether a place is java:CLASS.METHOD. The launcher is a module called java too, so java:main is a
 * native function. */
bool hp_names_java_method(const char *text);
/* Whether the tag behind a generated method's name marks a copy for on-stack replacement. */
bool hp_is_osr_tag(const char *tag);

/* In each of these, `text` is the place as the user spelled it. */
hp_error *hp_check_not_java(const char *text);
/* Refuses code that HotSpot or V8 generated. */
hp_error *hp_check_not_managed(hp_program *program, hp_managed_runtimes *runtimes, const char *text,
                               uint64_t address);
/* Refuses shared memory, and a code cache that its runtime has mapped twice. */
hp_error *hp_check_private(hp_program *program, const char *text, const hp_mapping *mapping);
