/* gcc and clang compile an atomic operation to a call such as __aarch64_cas8_acq_rel, which a
 * linker would take from libgcc.a. These stand in for them. They use exclusive loads and stores,
 * which every processor has, and always the strongest order. */
#include "arch/aarch64/words.h"

#include <stdlib.h>
#include <string.h>

enum {
    STATUS = 15,
    X4 = 4,
    PAIR_SCALE = 4
};

typedef enum {
    COMPARE_AND_SWAP,
    SWAP,
    ADD,
    CLEAR,
    FLIP,
    SET,
    NO_OPERATION
} operation;

static operation parse(const char *name, unsigned *scale) {
    static const char prefix[] = "__aarch64_";
    static const char *const names[] = {"cas", "swp", "ldadd", "ldclr", "ldeor", "ldset"};
    if (strncmp(name, prefix, sizeof prefix - 1) != 0)
        return NO_OPERATION;
    name += sizeof prefix - 1;
    for (operation one = COMPARE_AND_SWAP; one < NO_OPERATION; one++) {
        char *order = NULL;
        if (strncmp(name, names[one], strlen(names[one])) != 0)
            continue;
        unsigned long size = strtoul(name + strlen(names[one]), &order, 10);
        for (*scale = 0; *order == '_' && *scale < PAIR_SCALE + (one == COMPARE_AND_SWAP); ++*scale)
            if (size == 1UL << *scale)
                return one;
    }
    return NO_OPERATION;
}

bool hp_is_compiler_helper(const char *name) {
    unsigned scale = 0;
    return parse(name, &scale) != NO_OPERATION;
}

/* x0 is the expected value, x1 the new one and x2 the address. */
static void emit_compare_and_swap(hp_buffer *code, unsigned scale) {
    const a64 zero_extend = 0xd3400000 | ((8U << scale) - 1) << 10 | X0 << 5 | IP0;
    PUT(code, zero_extend);
    uint64_t retry = PUT(code, ldaxr(scale, X0, X2), cmp(X0, IP0));
    a64_forward differs = a64_put_forward(code, b_if(NE));
    PUT(code, stlxr(scale, STATUS, X1, X2));
    a64_put_aimed(code, cbnz(STATUS), retry);
    a64_arrive(code, differs);
}

/* A pair has been read at once only if a store succeeds, so a mismatch stores the old value. */
static void emit_pair_swap(hp_buffer *code) {
    const a64 ldaxp = 0xc87f8000 | X1 << 10 | X4 << 5 | X0;
    const a64 stlxp = 0xc8208000 | STATUS << 16 | 14 << 10 | X4 << 5 | 13;
    const a64 ccmp = 0xfa400000 | IP1 << 16 | X1 << 5;
    PUT(code, mov(IP0, X0), mov(IP1, X1));
    uint64_t retry =
        PUT(code, ldaxp, cmp(X0, IP0), ccmp, csel(13, X2, X0, EQ), csel(14, X3, X1, EQ), stlxp);
    a64_put_aimed(code, cbnz(STATUS), retry);
}

/* x0 is the operand and x1 the address. */
static void emit_update(hp_buffer *code, operation what, unsigned scale) {
    const a64 updates[] = {[SWAP] = mov(IP1, IP0),
                           [ADD] = add(IP1, X0, IP0),
                           [CLEAR] = bic_reg(IP1, X0, IP0),
                           [FLIP] = eor_reg(IP1, X0, IP0),
                           [SET] = orr_reg(IP1, X0, IP0)};
    PUT(code, mov(IP0, X0));
    uint64_t retry = PUT(code, ldaxr(scale, X0, X1), updates[what], stlxr(scale, STATUS, IP1, X1));
    a64_put_aimed(code, cbnz(STATUS), retry);
}

void hp_emit_compiler_helper(hp_buffer *code, const char *name) {
    unsigned scale = 0;
    operation what = parse(name, &scale);
    if (what == NO_OPERATION)
        return;
    if (what != COMPARE_AND_SWAP)
        emit_update(code, what, scale);
    else if (scale < PAIR_SCALE)
        emit_compare_and_swap(code, scale);
    else
        emit_pair_swap(code);
    PUT(code, DMB_ISH, RET);
}
