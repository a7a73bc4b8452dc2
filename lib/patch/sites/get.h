/* The values of variables, as people read them. */
#pragma once

#include "program/program.h"

hp_error *hp_get_values(hp_program *program, const char *const *places, size_t count,
                        const hotpatch_value **values);
