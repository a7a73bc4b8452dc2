/* Operations with which the builder compares compiled code before and after linking. */
#pragma once

#include "arch/operand.h"
#include "arch/relocation.h"

enum {
    HP_MAX_COMPARED_OPERANDS = 3
};

/* One operand that may hold an address, as each of two instructions has it. */
typedef struct {
    uint64_t first, second;
    bool is_relative; /* certainly an address; any other may be a plain number */
} hp_operand_pair;

typedef struct {
    hp_operand_pair items[HP_MAX_COMPARED_OPERANDS];
    size_t count;
} hp_operand_pairs;

/* Whether two instructions are equal apart from operands that may hold addresses. If so, `operands`
 * lists those, for the caller to compare. */
bool hp_differ_in_addresses_only(const hp_instruction *first, const hp_instruction *second,
                                 hp_operand_pairs *operands);

/* An assembler leaves no relocation where code takes an address within its own section. This gives
 * the relocation that such an instruction would have had, for a symbol at the address that it
 * takes. False if the instruction takes no PC-relative address. */
bool hp_relocation_for_operand(const hp_instruction *instruction, hp_detour *relocation);

/* What a linker may make of an instruction that has a relocation. */
typedef enum {
    HP_RELAXES_ALONE,     /* another instruction of the same size */
    HP_RELAXES_WITH_NEXT, /* it and the following one become other code of their joint size */
    HP_RELAXES_TO_NOP,
} hp_relaxation;

hp_relaxation hp_relaxation_of(uint32_t relocation_type);
