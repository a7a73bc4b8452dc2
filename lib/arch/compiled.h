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
    HP_RELAXES_TO_ANYTHING, /* one instruction, which may be a no-op or a jump */
} hp_relaxation;

hp_relaxation hp_relaxation_of(uint32_t relocation_type);
/* Whether the code at `address` is one instruction that a linker has taken out of a function, and a
 * jump back to `next`. */
bool hp_is_moved_instruction(const uint8_t *bytes, size_t size, uint64_t address, uint64_t next);

/* The flags without which a compiler ties variables or functions together although each has its own
 * section, followed by NULL. They alter the code, but not how it is called. */
const char *const *hp_flags_for_separate_atoms(bool is_clang);
/* Whether debug information says where a thread-local variable is. If not, only its name does. */
bool hp_dwarf_locates_thread_locals(void);
