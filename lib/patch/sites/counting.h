/* Which sites can count their calls. */
#pragma once

#include "patch/sites/planned.h"

/* Marks those, and notes the others. */
void hp_choose_counted_sites(hp_program *program, hp_planned_list *sites);
