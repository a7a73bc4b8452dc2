/* For tests of programs that an emulated guest may lack. */
#pragma once

#include "tests/support/support.h"

/* Skips the test unless the program, a string literal, is in the PATH. */
#define REQUIRE_PROGRAM(name) REQUIRE(*shell(0, "command -v " name " || true"), "it needs " name)
