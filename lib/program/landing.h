/* A compiler gives no landing pad to a function that is only ever called directly. */
#pragma once

#include "arch/landing.h"
#include "program/program.h"

/* Whether the processor would stop the process if such a branch led to this address. */
bool hp_landing_faults(const hp_program *program, uint64_t address, hp_indirect_branch branch);
