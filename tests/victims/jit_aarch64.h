/* The code that jit.c generates on aarch64. An inline cache passes its class in x9. */
#define ADD_X0 0x91000000U
#define AUTIASP 0xd50323bfU
#define B 0x14000000U
#define BL 0x94000000U
#define BLR_X8 0xd63f0100U
#define B_NE 0x54000001U
#define CBZ_X0 0xb4000000U
#define LOAD_X0 0x58000000U /* a literal */
#define MOV_X0 0xd2800000U
#define MOVK_X0 0xf2800000U
#define NOP 0xd503201fU
#define PACIASP 0xd503233fU
#define POP_X29_X30 0xa8c17bfdU
#define PUSH_X29_X30 0xa9bf7bfdU
#define RET 0xd65f03c0U

static void put_word(uint64_t word) {
    put_number(word, 4);
}

static uint64_t words_to(const void *target) {
    return ((uintptr_t)target - (uintptr_t)cursor) / 4;
}

/* A conditional branch, or the load of a literal. */
static void put_near(uint32_t opcode, const void *target) {
    put_word(opcode | (words_to(target) & 0x7ffff) << 5);
}

/* An address has 48 bits, which take a movz and two movk. */
static void put_far_call(uintptr_t target) {
    for (unsigned part = 0; part < 3; part++)
        put_word((part ? MOVK_X0 : MOV_X0) | part << 21 | (target >> 16 * part & 0xffff) << 5 | 8);
    put_word(BLR_X8);
}

static void put_check(void) {
    put_word(0xf9400008); /* ldr x8, [x0] */
    put_word(0xeb08013f); /* cmp x9, x8 */
    put_near(B_NE, miss_stub);
    put_word(NOP);
}

static void put_baseline(const uint64_t *result) {
    put_word(PUSH_X29_X30); /* with no unwind table */
    put_far_call((uintptr_t)count_invocation);
    put_near(LOAD_X0, result);
    put_word(POP_X29_X30);
    put_word(RET);
}

static void put_return(uint64_t result) {
    put_word(MOV_X0 | result << 5);
    put_word(RET);
}

static void put_other_return_of_7(void) {
    put_word(NOP);
    put_return(7);
}

static void put_traps_until(const uint8_t *end) {
    while (cursor < end)
        put_word(0xd4200000); /* brk */
}

static void put_miss_stub(void) {
    put_near(LOAD_X0 | 16, cursor + 8);
    put_word(0xd61f0200); /* br x16 */
    put_number((uintptr_t)resolve_miss, 8);
}

static void put_caller_start(int caller) {
    (void)caller;
    put_word(PUSH_X29_X30);
    put_word(MOV_X0 | 9); /* the class that the inline cache expects */
}

/* No caller can misalign the stack here, so the bare one makes a far call instead. */
static void put_call(int caller, const void *target) {
    if (caller == BARE_CALLER) {
        put_far_call((uintptr_t)target);
    } else if (caller == SLOT_CALLER) {
        put_near(LOAD_X0 | 8, target);
        put_word(BLR_X8);
    } else {
        put_word(BL | (words_to(target) & 0x3ffffff));
    }
}

static void put_caller_end(int caller) {
    (void)caller;
    put_word(POP_X29_X30);
    put_word(RET);
}
