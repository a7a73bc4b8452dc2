/* Which of a process's code Go's toolchain compiled.
 *
 * Go has calling conventions of its own, runs on small stacks that it moves, and stops the program
 * when it finds a return address that its tables do not describe. C functions that cgo links into
 * the same file are ordinary native code. */
#pragma once

#include "program/program.h"

typedef enum {
    HP_ABI_C,            /* the platform's */
    HP_ABI_GO_REGISTERS, /* arguments and results in registers */
    HP_ABI_GO_STACK,     /* Go's assembly functions, and all code of old releases */
} hp_abi;

/* The calling convention of the code at this address. It needs no symbols. */
hp_abi hp_abi_at(hp_program *program, uint64_t address);

static inline bool hp_is_go_code(hp_program *program, uint64_t address) {
    return hp_abi_at(program, address) != HP_ABI_C;
}
