#include "arch/aarch64/saving.h"

#include <sys/auxv.h>

static const uint32_t status_registers[] = {NZCV, FPSR, FPCR};

static bool has_capability(unsigned long word, unsigned bit) {
#ifdef __aarch64__
    return getauxval(word) >> bit & 1;
#else
    (void)word, (void)bit;
    return false;
#endif
}

bool a64_has_sve(void) {
    return has_capability(AT_HWCAP, 22);
}

bool a64_has_bti(void) {
    return has_capability(AT_HWCAP2, 17);
}

bool a64_has_sme(void) {
    return has_capability(AT_HWCAP2, 23);
}

bool a64_has_permission_overlays(void) {
    return has_capability(AT_HWCAP2, 63);
}

typedef enum {
    SAVE,
    RESTORE
} direction;

static uint32_t fixed_vectors(a64_saved what) {
    return what.is_scalable ? 0 : what.vectors;
}

unsigned a64_save_size(a64_saved what) {
    size_t words = (size_t)__builtin_popcount(what.general) +
                   2 * (size_t)__builtin_popcount(fixed_vectors(what)) +
                   (what.has_status ? HP_COUNT(status_registers) : 0);
    return (unsigned)hp_align_up(words * sizeof(uint64_t), HP_STACK_ALIGNMENT);
}

/* Returns the offset behind them. */
static unsigned move_fixed(hp_buffer *code, a64_saved what, direction way) {
    unsigned at = 0;
    for (unsigned reg = 0; reg < 32; reg++) {
        if (fixed_vectors(what) >> reg & 1) {
            PUT(code, (way == SAVE ? str_q : ldr_q)(reg, SP, at));
            at += 16;
        }
    }
    for (unsigned reg = 0; reg < 32; reg++) {
        if (what.general >> reg & 1) {
            PUT(code, (way == SAVE ? str : ldr)(reg, SP, at));
            at += 8;
        }
    }
    return at;
}

static a64 addvl_sp(int vectors) {
    return with_bits(0x043f501f, 5, 6, (uint64_t)vectors);
}

/* `index` counts registers of that kind from sp. */
static a64 move_scalable(bool is_predicate, unsigned reg, unsigned index, direction way) {
    return (way == SAVE ? 0xe58003e0 : 0x858003e0) | (is_predicate ? 0 : 0x4000U) |
           index >> 3 << 16 | (index & 7) << 10 | reg;
}

/* Sixteen predicates and the first-fault register fit in the room of three vectors. */
static void move_all_scalable(hp_buffer *code, direction way) {
    const a64 rdffr_p0 = 0x2519f000;
    const a64 wrffr_p0 = 0x25289000;
    if (way == SAVE)
        PUT(code, addvl_sp(-19), addvl_sp(-16));
    else
        PUT(code, move_scalable(true, 0, 16, way), wrffr_p0);
    for (unsigned reg = 0; reg < 16; reg++)
        PUT(code, move_scalable(true, reg, reg, way));
    for (unsigned reg = 0; reg < 32; reg++)
        PUT(code, move_scalable(false, reg, 3 + reg, way));
    if (way == SAVE)
        PUT(code, rdffr_p0, move_scalable(true, 0, 16, way), move_scalable(true, 0, 0, RESTORE));
    else
        PUT(code, addvl_sp(19), addvl_sp(16));
}

void a64_put_save(hp_buffer *code, a64_saved what) {
    PUT(code, sub_imm(SP, SP, a64_save_size(what)));
    unsigned at = move_fixed(code, what, SAVE);
    for (unsigned i = 0; what.has_status && i < HP_COUNT(status_registers); i++)
        PUT(code, mrs(IP0, status_registers[i]), str(IP0, SP, at + 8 * i));
    if (what.is_scalable)
        move_all_scalable(code, SAVE);
}

void a64_put_restore(hp_buffer *code, a64_saved what) {
    unsigned at = 8 * (unsigned)(__builtin_popcount(what.general) +
                                 2 * __builtin_popcount(fixed_vectors(what)));
    if (what.is_scalable)
        move_all_scalable(code, RESTORE);
    for (unsigned i = 0; what.has_status && i < HP_COUNT(status_registers); i++)
        PUT(code, ldr(IP0, SP, at + 8 * i), msr(status_registers[i], IP0));
    move_fixed(code, what, RESTORE);
    PUT(code, add_imm(SP, SP, a64_save_size(what)));
}
