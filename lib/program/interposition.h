/* A library's exported symbol is not always the one that the process uses under that name. */
#pragma once

#include "program/resolve.h"

/* The definition that the dynamic linker prefers to this one. Its symbol is NULL if there is none.
 */
hp_error *hp_find_interposer(hp_program *program, hp_match own, hp_match *interposer);
/* Whether a copy relocation fills this variable of the executable from a library's. */
bool hp_is_copied_variable(hp_match match);
/* Moves a library's variable to the executable's copy of it, if the library uses that copy. */
hp_error *hp_follow_copy(hp_program *program, hp_match *match);
