/* The types and sizes that differ between architectures. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

#define HP_MACHINE EM_X86_64
#define HP_MACHINE_NAME "x86-64"
#define HP_RECORD_MACHINE 0 /* records had no such field while this was the only one */
#define HP_UNWIND_SECTION_TYPE SHT_X86_64_UNWIND

#define HP_REACH_TEXT "2 GiB" /* hp_reach, for messages */
/* Sites share a piece of patch memory only while it can still lie anywhere in so wide a range. */
#define HP_MIN_PLACEMENT_WINDOW (UINT64_C(1) << 30)
#define HP_INSTRUCTION_ALIGNMENT 1U
#define HP_CODE_ALIGNMENT 16U
#define HP_CODE_ENTRY_ALIGNMENT 8U /* the least that JIT compilers give a method's entry */
#define HP_PLT_JUMP_OFFSET_MAX 12U /* how far into a PLT entry its jump may start */
#define HP_GOT_RESOLVER_OFFSET 16U /* of the slot through which lazy binding calls ld.so */

/* What `set` takes for an unconditional jump and for a trap. */
#define HP_JUMP_MNEMONIC "jmp"
#define HP_TRAP_MNEMONIC "ud2"
/* Why a place cannot be written under running threads, and why not at all. */
#define HP_NO_SEQUENCE_TEXT "neither write sequence fits"
#define HP_ACROSS_PAGES_TEXT "begins on the last byte of a page"

#define HP_JUMP_SIZE 5U
#define HP_SHORT_JUMP_SIZE 2U
#define HP_TRAP_SIZE 2U
#define HP_VENEER_SIZE 16U
#define HP_INSTRUCTION_MAX 15U
#define HP_STACK_ALIGNMENT 16
#define HP_USER_SPACE_END UINT64_C(0x7ffffffff000)

#define HP_SITES_HAVE_PARTS false        /* an address or a constant takes several instructions */
#define HP_HAS_LITERAL_POOLS false       /* compilers put constants within functions */
#define HP_HAS_LINK_REGISTER false       /* a call leaves its return address in a register */
#define HP_FAR_JUMP_NEEDS_REGISTER false /* so code within a function can only jump directly */
#define HP_HAS_COHERENT_CODE true        /* every core can run new code that it has just reached */
#define HP_KERNEL_REWINDS 0              /* see arch/rewinding.h */

#define HP_SYSCALL_SIZE 2U
#define HP_SYSCALL_LEAD_IN 7U
#define HP_SIGNAL_FRAME_WORDS 24U
#define HP_SIGNAL_RETURN_SIZE 0U /* the code that a handler returns to has unwind tables */

#define HP_DWARF_FRAME_POINTER 6
#define HP_DWARF_STACK_POINTER 7

/* Register sets: general registers by their encoding in bits 0 to 15, xmm0 to xmm15 above them, and
 * one bit for all the AVX-512 state. */
#define HP_GENERAL_SCRATCH UINT64_C(0x0fc7)
#define HP_VECTOR_SCRATCH UINT64_C(0xffff0000)
#define HP_UNSAVABLE_SCRATCH UINT64_C(0x100000000)
#define HP_ALL_SCRATCH (HP_GENERAL_SCRATCH | HP_VECTOR_SCRATCH | HP_UNSAVABLE_SCRATCH)
#define HP_ARGUMENT_REGISTERS UINT64_C(0x00ff03c7)
#define HP_INTEGER_RESULT UINT64_C(0x1)
#define HP_WIDE_INTEGER_RESULT UINT64_C(0x5)
#define HP_FLOAT_RESULT UINT64_C(0x10000)
#define HP_RESULT_REGISTERS UINT64_C(0x30005)
/* Result registers that carry arguments too, so that a function can return one untouched. */
#define HP_PASSABLE_RESULTS UINT64_C(0x30004)

typedef struct user_regs_struct hp_registers;
#define HP_GENERAL_REGISTERS_SIZE sizeof(hp_registers) /* the part that is NT_PRSTATUS */

/* The address in a word that may be a saved return address. x86 adds no signature to one. */
static inline uint64_t hp_return_address_in(uint64_t word) {
    return word;
}
