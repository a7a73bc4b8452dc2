/* The types and sizes that differ between architectures. x86_64/machine.h explains each. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

#define HP_MACHINE EM_AARCH64
#define HP_MACHINE_NAME "aarch64"
#define HP_RECORD_MACHINE EM_AARCH64
#define HP_UNWIND_SECTION_TYPE SHT_PROGBITS

#define HP_REACH_TEXT "128 MiB"
#define HP_MIN_PLACEMENT_WINDOW (UINT64_C(64) << 20)
#define HP_INSTRUCTION_ALIGNMENT 4U
#define HP_CODE_ALIGNMENT 16U
#define HP_CODE_ENTRY_ALIGNMENT 8U
#define HP_PLT_JUMP_OFFSET_MAX 20U
#define HP_GOT_RESOLVER_OFFSET 16U

#define HP_JUMP_MNEMONIC "b"
#define HP_TRAP_MNEMONIC "udf"
#define HP_NO_SEQUENCE_TEXT                                                                        \
    "only b, bl and nop may be exchanged under running cores, which rules out"
#define HP_ACROSS_PAGES_TEXT "lies across two pages"

#define HP_JUMP_SIZE 4U
#define HP_TRAP_SIZE 4U
#define HP_VENEER_SIZE 16U
#define HP_INSTRUCTION_MAX 4U
#define HP_STACK_ALIGNMENT 16
#define HP_USER_SPACE_END (UINT64_C(1) << 52)

#define HP_SITES_HAVE_PARTS true
#define HP_HAS_LITERAL_POOLS true
#define HP_HAS_LINK_REGISTER true
#define HP_FAR_JUMP_NEEDS_REGISTER true
#define HP_HAS_COHERENT_CODE false
#define HP_KERNEL_REWINDS 1

#define HP_SYSCALL_SIZE 4U
#define HP_SYSCALL_LEAD_IN 32U
#define HP_SIGNAL_FRAME_WORDS 75U
#define HP_SIGNAL_RETURN_SIZE 8U

#define HP_DWARF_FRAME_POINTER 29
#define HP_DWARF_STACK_POINTER 31

/* Register sets: x0 to x18 in bits 0 to 18, bit 31 for what only SVE and SME have, and v0 to v31
 * above. x16 and x17 belong to veneers, so no caller counts on them and they are in no set. */
#define HP_GENERAL_SCRATCH UINT64_C(0x4ffff)
#define HP_VECTOR_SCRATCH UINT64_C(0xffffffff00000000)
#define HP_UNSAVABLE_SCRATCH UINT64_C(0x80000000)
#define HP_ALL_SCRATCH (HP_GENERAL_SCRATCH | HP_VECTOR_SCRATCH | HP_UNSAVABLE_SCRATCH)
#define HP_ARGUMENT_REGISTERS UINT64_C(0xff000001ff)
#define HP_INTEGER_RESULT UINT64_C(0x1)
#define HP_WIDE_INTEGER_RESULT UINT64_C(0x3)
#define HP_FLOAT_RESULT UINT64_C(0x100000000)
#define HP_RESULT_REGISTERS UINT64_C(0xf00000003)
#define HP_PASSABLE_RESULTS HP_RESULT_REGISTERS

typedef struct {
    /* As ptrace has them. */
    uint64_t x[31], sp, pc, pstate;

    uint64_t thread_pointer;
    /* The kernel does not tell these; see arch/rewinding.h. */
    struct {
        long number;             /* -1 outside a system call */
        uint64_t first_argument; /* x0 holds it only while the call is rewound */
        int64_t result;          /* 0 for a rewound call until the kernel has shown it */
        bool is_rewound;         /* pc is back at the svc */
    } call;
    unsigned spare; /* a register whose value the thread will never read */
} hp_registers;

#define HP_GENERAL_REGISTERS_SIZE (34 * sizeof(uint64_t))

/* The processor knows which bits hold a signature, and without that feature this is a no-op. */
static inline uint64_t hp_return_address_in(uint64_t word) {
#ifdef __aarch64__
    register uint64_t link __asm__("x30") = word;
    __asm__("hint #7" : "+r"(link)); /* xpaclri */
    return link;
#else
    return word;
#endif
}
