/* Builds instruction words. All code for targets is made from these, and none by an assembler, so
 * that hotpatch-build can plan for aarch64 on any host. Operands are in the order of Arm's syntax.
 */
#pragma once

#include "arch/pads.h"

typedef uint32_t a64;

enum {
    WORD_SIZE = 4,
    X0 = 0,
    X1,
    X2,
    X3,
    X8 = 8, /* a system call's number */
    IP0 = 16,
    IP1 = 17,
    FP = 29,
    LR = 30,
    SP = 31,
    ZR = 31,
    ADRP_PAGE = 4096, /* whatever the size of the kernel's pages */
    /* Go keeps the frame pointer below sp. */
    SPARED_STACK = 16,
};

typedef enum {
    EQ,
    NE,
    HS,
    LO
} a64_condition;

#define NOP UINT32_C(0xd503201f)
#define UDF UINT32_C(0)
#define SVC UINT32_C(0xd4000001)
#define RET UINT32_C(0xd65f03c0)
#define ISB UINT32_C(0xd5033fdf)
#define DSB_ISH UINT32_C(0xd5033b9f)
#define DMB_ISH UINT32_C(0xd5033bbf)
#define BTI_C UINT32_C(0xd503245f)
#define BTI_JC UINT32_C(0xd50324df)
#define PACM UINT32_C(0xd50324ff)
#define PACIASP UINT32_C(0xd503233f)
#define PACIBSP UINT32_C(0xd503237f)
#define AUTHENTICATES UINT32_C(0x80) /* turns those two into autiasp and autibsp */

/* System registers, as mrs and msr encode them. */
#define NZCV UINT32_C(0xb4200)
#define FPCR UINT32_C(0xb4400)
#define FPSR UINT32_C(0xb4420)
#define SVCR UINT32_C(0xb4240)
#define POR_EL0 UINT32_C(0xba280)
#define TPIDR_EL0 UINT32_C(0xbd040)

static inline uint32_t bits(a64 word, unsigned low, unsigned count) {
    return word >> low & ((UINT32_C(1) << count) - 1);
}

static inline int64_t signed_bits(a64 word, unsigned low, unsigned count) {
    int64_t sign = INT64_C(1) << (count - 1);
    return ((int64_t)bits(word, low, count) ^ sign) - sign;
}

static inline a64 with_bits(a64 word, unsigned low, unsigned count, uint64_t value) {
    uint32_t mask = ((UINT32_C(1) << count) - 1) << low;
    return (word & ~mask) | ((uint32_t)(value << low) & mask);
}

static inline bool fits_bits(int64_t value, unsigned count) {
    return value >= -(INT64_C(1) << (count - 1)) && value < INT64_C(1) << (count - 1);
}

/* Instructions are little-endian whatever the data is. */
static inline a64 word_at(const uint8_t *bytes) {
    return (a64)bytes[0] | (a64)bytes[1] << 8 | (a64)bytes[2] << 16 | (a64)bytes[3] << 24;
}

static inline void set_word(uint8_t *bytes, a64 word) {
    for (unsigned i = 0; i < WORD_SIZE; i++)
        bytes[i] = (uint8_t)(word >> 8 * i);
}

#define OPERATION(name, parameters, word)                                                          \
    static inline a64 name parameters {                                                            \
        return word;                                                                               \
    }
#define D_N(base) ((base) | n << 5 | d)
#define D_N_M(base) (D_N(base) | m << 16)
#define PAIR(base, scale) with_bits((base) | t2 << 10 | n << 5 | t, 15, 7, (uint64_t)(at / (scale)))

// clang-format off
OPERATION(movz, (unsigned d, unsigned value), 0xd2800000 | value << 5 | d)
OPERATION(mov, (unsigned d, unsigned m), 0xaa0003e0 | m << 16 | d)
OPERATION(add_imm, (unsigned d, unsigned n, unsigned value), D_N(0x91000000) | value << 10)
OPERATION(sub_imm, (unsigned d, unsigned n, unsigned value), D_N(0xd1000000) | value << 10)
OPERATION(subs_imm, (unsigned d, unsigned n, unsigned value), D_N(0xf1000000) | value << 10)
OPERATION(cmp_imm, (unsigned n, unsigned value), subs_imm(ZR, n, value))
OPERATION(cmn_imm, (unsigned n, unsigned value), 0xb100001f | n << 5 | value << 10)
/* These two take sp. */
OPERATION(add, (unsigned d, unsigned n, unsigned m), D_N_M(0x8b206000))
OPERATION(sub, (unsigned d, unsigned n, unsigned m), D_N_M(0xcb206000))
OPERATION(cmp, (unsigned n, unsigned m), 0xeb00001f | m << 16 | n << 5)
OPERATION(and_reg, (unsigned d, unsigned n, unsigned m), D_N_M(0x8a000000))
OPERATION(bic_reg, (unsigned d, unsigned n, unsigned m), D_N_M(0x8a200000))
OPERATION(orr_reg, (unsigned d, unsigned n, unsigned m), D_N_M(0xaa000000))
OPERATION(eor_reg, (unsigned d, unsigned n, unsigned m), D_N_M(0xca000000))
OPERATION(lsr, (unsigned d, unsigned n, unsigned shift), D_N(0xd340fc00) | shift << 16)
OPERATION(madd, (unsigned d, unsigned n, unsigned m, unsigned a), D_N_M(0x9b000000) | a << 10)
OPERATION(csel, (unsigned d, unsigned n, unsigned m, a64_condition c), D_N_M(0x9a800000) | c << 12)
OPERATION(ldr, (unsigned d, unsigned n, unsigned at), D_N(0xf9400000) | at / 8 << 10)
OPERATION(str, (unsigned d, unsigned n, unsigned at), D_N(0xf9000000) | at / 8 << 10)
OPERATION(ldr_w, (unsigned d, unsigned n), D_N(0xb9400000))
OPERATION(str_w, (unsigned d, unsigned n), D_N(0xb9000000))
OPERATION(ldr_q, (unsigned d, unsigned n, unsigned at), D_N(0x3dc00000) | at / 16 << 10)
OPERATION(str_q, (unsigned d, unsigned n, unsigned at), D_N(0x3d800000) | at / 16 << 10)
OPERATION(ldr_indexed, (unsigned d, unsigned n, unsigned m), D_N_M(0xf8606800))
OPERATION(str_indexed, (unsigned d, unsigned n, unsigned m), D_N_M(0xf8206800))
OPERATION(ldarb, (unsigned d, unsigned n), D_N(0x08dffc00))
OPERATION(ldxr, (unsigned d, unsigned n), D_N(0xc85f7c00))
OPERATION(stxr, (unsigned m, unsigned d, unsigned n), D_N_M(0xc8007c00))
/* `scale` is the logarithm of the size. */
OPERATION(ldaxr, (unsigned scale, unsigned d, unsigned n), D_N(0x085ffc00) | scale << 30)
OPERATION(stlxr, (unsigned scale, unsigned m, unsigned d, unsigned n), D_N_M(0x0800fc00) | scale << 30)
OPERATION(ldp, (unsigned t, unsigned t2, unsigned n, int at), PAIR(0xa9400000, 8))
OPERATION(stp, (unsigned t, unsigned t2, unsigned n, int at), PAIR(0xa9000000, 8))
OPERATION(ldp_post, (unsigned t, unsigned t2, unsigned n, int at), PAIR(0xa8c00000, 8))
OPERATION(stp_pre, (unsigned t, unsigned t2, unsigned n, int at), PAIR(0xa9800000, 8))
OPERATION(mrs, (unsigned d, uint32_t system), 0xd5300000 | system | d)
OPERATION(msr, (uint32_t system, unsigned d), 0xd5100000 | system | d)
OPERATION(br, (unsigned n), 0xd61f0000 | n << 5)
OPERATION(blr, (unsigned n), 0xd63f0000 | n << 5)
OPERATION(ret, (unsigned n), 0xd65f0000 | n << 5)

/* These refer to their own address until a64_aim points them elsewhere. */
OPERATION(b, (void), 0x14000000)
OPERATION(bl, (void), 0x94000000)
OPERATION(b_if, (a64_condition c), 0x54000000 | c)
OPERATION(cbz, (unsigned d), 0xb4000000 | d)
OPERATION(cbnz, (unsigned d), 0xb5000000 | d)
OPERATION(tbnz, (unsigned d, unsigned bit), 0x37000000 | bit << 19 | d)
OPERATION(adr, (unsigned d), 0x10000000 | d)
OPERATION(adrp, (unsigned d), 0x90000000 | d)
OPERATION(ldr_literal, (unsigned d), 0x58000000 | d)

/* Points a PC-relative instruction at `address` to `target`. False if that is out of its reach. */
bool a64_aim(a64 *word, uint64_t address, uint64_t target);
// clang-format on

uint64_t a64_put(hp_buffer *code, const a64 *words, size_t count);
#define PUT(code, ...)                                                                             \
    a64_put(code, (const a64[]){__VA_ARGS__}, sizeof((const a64[]){__VA_ARGS__}) / sizeof(a64))

/* Appends an instruction that is aimed at a target in its reach. Provisional addresses may be out
 * of reach, so the result is then a trap of the same size. */
uint64_t a64_put_aimed(hp_buffer *code, a64 word, uint64_t target);

/* An instruction whose target comes later. */
typedef struct {
    uint64_t address;
    a64 word;
} a64_forward;

a64_forward a64_put_forward(hp_buffer *code, a64 word);
void a64_arrive(hp_buffer *code, a64_forward from);

/* Always four instructions. */
uint64_t a64_put_constant(hp_buffer *code, unsigned reg, uint64_t value);
/* Two instructions that load the aligned word at an address within 4 GiB. */
uint64_t a64_put_load(hp_buffer *code, unsigned reg, uint64_t address);

/* Call-frame instructions. Distances in code count instructions, and offsets of saved registers
 * count words below the frame's address. */
#define CFA_ADVANCE(count) (uint8_t)(0x40 | (count))
#define CFA_OFFSET(bytes) 0x0e, (bytes)
#define CFA_AT(reg, bytes) 0x0c, (reg), (bytes)
#define CFA_SAVED(reg, words) 0x80 | (reg), (words)

/* Adds an .eh_frame entry for `range`, whose program starts from the state at a function's entry.
 */
void a64_put_frame(hp_buffer *frames, hp_range range, const uint8_t *program, size_t size);
/* Builds a frame record and points x29 at it. Returns the address behind that code. */
uint64_t a64_put_prologue(hp_pads *pads);
/* Takes that frame down, and describes all code since `body` to unwinders. */
void a64_put_epilogue(hp_pads *pads, uint64_t body);
