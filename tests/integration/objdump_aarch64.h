/* An instruction as objdump prints it for arm64, taken apart. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    char mnemonic[24];
    char operands[8][48]; /* a list or an address in brackets is one */
    size_t count;
} assembly;

assembly parse_assembly(const char *text);
/* `names` are separated by spaces. One that ends in a star stands for all that begin so. */
bool is_one_of(const assembly *one, const char *names);
/* What a64_classify has wrong about the word's registers, or NULL. */
const char *fault_in_registers(uint32_t word, const assembly *theirs);
