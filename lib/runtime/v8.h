/* Recognises V8, the JavaScript engine of Node.js, by its symbols. */
#pragma once

#include "program/program.h"

hp_error *hp_has_v8(hp_program *program, bool *has_v8);
/* V8's built-in functions lie in its executable, but it runs a copy of them. */
bool hp_is_v8_builtin(hp_program *program, uint64_t address);
