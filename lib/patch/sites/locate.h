/* From an edit's place to a site: its kind, address, size and original bytes. */
#pragma once

#include "elf/variables.h"
#include "patch/sites/planned.h"
#include "runtime/managed.h"

typedef struct {
    const hp_module *module;
    hp_variables *variables; /* NULL without debug information */
} hp_module_variables;

typedef struct {
    hp_program *program;
    hp_managed_runtimes *runtimes;
    bool names_readers;  /* the request names functions that must be off all stacks */
    hp_zone_list *zones; /* gains the code that no thread may be in while the sites change */
    HP_VECTOR(hp_module_variables) known_variables; /* a cache; start with it empty */
} hp_locator;

hp_error *hp_locate_site(hp_locator *locator, const hp_edit *edit, hp_planned *planned);

/* The part of hp_locate_site for data. `planned` has its edit and its place. */
hp_error *hp_locate_slot(hp_locator *locator, hp_planned *planned);
/* The part of hp_locate_slot that sets a variable's size, format and type name. */
hp_error *hp_choose_slot_type(hp_locator *locator, hp_planned *planned);
/* Leaves `variables` as it is if the module has no debug information. */
hp_error *hp_variables_of(hp_locator *locator, hp_module *module, hp_variables **variables);
