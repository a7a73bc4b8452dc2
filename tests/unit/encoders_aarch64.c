/* What the encoders write decodes to the value that was asked for, and differs in nothing else. */
#include "arch/instruction.h"
#include "arch/sequence.h"
#include "tests/support/support.h"

#ifdef __aarch64__
typedef enum {
    TARGET,
    IMMEDIATE,
    DISPLACEMENT
} edit_kind;

/* Values of `bits` bits with a sign, times `unit`, must fit. The first instruction is the site. */
static const struct {
    const char *code;
    edit_kind edit;
    unsigned bits, unit;
    bool is_live; /* it may be written under running threads */
} samples[] = {
    {"b .+8", TARGET, 26, 4, true},
    {"bl .+8", TARGET, 26, 4, true},
    {"b.hi .+8", TARGET, 19, 4, false},
    {"cbnz w7, .+8", TARGET, 19, 4, false},
    {"tbz x7, #45, .+8", TARGET, 14, 4, false},
    {"ldr q3, .+64", TARGET, 19, 4, false},
    {"adr x7, .+9", TARGET, 21, 1, false},
    {".inst 0x90000007; add x7, x7, #9", TARGET, 32, 1, false},
    {".inst 0x90000007; mov x1, x2; ldrh w7, [x7, #10]", TARGET, 31, 2, false},
    {".inst 0x90000007; ldr q1, [x7, #32]; mov x7, x1", TARGET, 28, 16, false},
    {"mov x7, #1", IMMEDIATE, 17, 1, false},
    {"mov w7, #0x0f0f0f0f", IMMEDIATE, 17, 1, false},
    {"mov w7, #-2; movk w7, #1, lsl #16", IMMEDIATE, 32, 1, false},
    {"mov x7, #1; movk x8, #5; movk x7, #1, lsl #16", IMMEDIATE, 33, 1, false},
    {"mov x7, #1; movk x7, #1, lsl #16; movk x7, #1, lsl #32; movk x7, #1, lsl #48", IMMEDIATE, 64,
     1, false},
    {"add x7, x8, #1", IMMEDIATE, 12, 1, false},
    {"subs w7, w8, #1, lsl #12", IMMEDIATE, 12, 4096, false},
    {"ccmn x7, #1, #4, lt", IMMEDIATE, 5, 1, false},
    {"eor x7, x8, #1", IMMEDIATE, 0, 1, false},
    {"tst w7, #1", IMMEDIATE, 0, 1, false},
    {"ldrsb w7, [x8, #1]", DISPLACEMENT, 9, 1, false},
    {"stur x7, [x8, #-1]", DISPLACEMENT, 9, 1, false},
    {"str q7, [sp, #16]", DISPLACEMENT, 9, 1, false},
    {"ldpsw x6, x7, [x8, #4]", DISPLACEMENT, 7, 4, false},
    {"stp q6, q7, [x8]", DISPLACEMENT, 7, 16, false},
};

/* Small numbers, large ones, multiples of powers of two, and runs of ones. */
static int64_t random_value(uint64_t *seed) {
    uint64_t shape = next_random(seed);
    int64_t value = shape % 4 ? (int64_t)next_random(seed) : INT64_MAX;
    return (int64_t)((uint64_t)(value >> (shape >> 8) % 64)
                     << (shape >> 16) % 2 * (shape >> 24) % 24);
}

static hp_instruction joined(hp_decoder *decoder, const uint8_t *code, size_t size,
                             uint64_t address) {
    hp_instruction items[HP_SITE_MAX / 4];
    for (size_t at = 0; at < size; at += 4)
        if (!hp_decode(decoder, code + at, 4, address + at, &items[at / 4]))
            ck_abort_msg("%#lx does not decode", hp_load(code + at, 4));
    hp_ignore(hp_join_instructions(&(hp_instructions){items, size / 4, 0}));
    return items[0];
}

/* An addition of a negative number is a subtraction, which bit 30 tells. */
static int64_t value_of(const hp_instruction *now, const hp_instruction *old, edit_kind edit) {
    bool is_flipped = (now->bytes[3] ^ old->bytes[3]) == 0x40 && !strstr(old->text, "mov") &&
                      !strstr(old->text, "orr");
    if (edit == TARGET)
        return (int64_t)(now->target - now->address);
    return edit == DISPLACEMENT ? now->displacement.value
           : is_flipped         ? -now->immediate.value
                                : now->immediate.value;
}

static bool differ_in_operands_only(hp_decoder *decoder, const uint8_t *a, const uint8_t *b,
                                    size_t size) {
    for (size_t at = 0; at < size; at += 4) {
        hp_instruction first;
        hp_instruction second;
        if (!hp_decode(decoder, a + at, 4, 0, &first) || !hp_decode(decoder, b + at, 4, 0, &second))
            return false;
        hp_mask_operands(&first);
        hp_mask_operands(&second);
        if (memcmp(first.bytes, second.bytes, 4) != 0)
            return false;
    }
    return true;
}

TEST_EACH(an_encoded_site_decodes_to_the_value_that_was_asked_for, samples) {
    HP_SCRATCH(arena);
    const edit_kind edit = samples[_i].edit;
    hp_decoder *decoder = NULL;
    uint64_t seed = (uint64_t)_i + 1;
    size_t size = 0;
    size_t fitting = 0;
    shell(0, "echo '%s' >site.s && as site.s -o site.o && objcopy -O binary -j .text site.o",
          samples[_i].code);
    const uint8_t *code = (const uint8_t *)read_file("site.o", &size);
    ck_assert_ptr_null(hp_decoder_new(&arena, &decoder));
    for (uint64_t round = 0; round < 400; round++) {
        uint64_t address = 0x7f0000001000 + next_random(&seed) % 1024 * 16;
        hp_instruction old = joined(decoder, code, size, address);
        bool must_fit = round % 2 && samples[_i].bits;
        int64_t value =
            must_fit ? ((int64_t)next_random(&seed) >> (64 - samples[_i].bits)) * samples[_i].unit
                     : random_value(&seed);
        hp_write write = {.address = address, .size = hp_site_size(&old), .is_code = true};
        uint8_t after[HP_SITE_MAX];
        memcpy(after, code, size);
        bool fits = edit == TARGET      ? hp_encode_target(&old, address + (uint64_t)value, after)
                    : edit == IMMEDIATE ? hp_encode_immediate(&old, value, after)
                                        : hp_encode_displacement(&old, value, after);
        if (!fits && must_fit)
            ck_abort_msg("%s does not take %ld", old.text, value);
        bool loads_itself = edit == TARGET && old.access_size && value <= 0 && value > -16;
        if (!fits || loads_itself || memcmp(after, code, size) == 0)
            continue;
        fitting++;
        hp_instruction now = joined(decoder, after, size, address);
        memcpy(write.before, code, write.size);
        memcpy(write.after, after, write.size);
        hp_store stores[HP_MAX_STORES];
        if (value_of(&now, &old, edit) !=
                (edit == IMMEDIATE ? hp_load_signed(&value, old.operand_size) : value) ||
            now.span != old.span || !differ_in_operands_only(decoder, code, after, size) ||
            hp_plan_stores(&write, stores) != samples[_i].is_live)
            ck_abort_msg("%s became %s for %ld", old.text, now.text, value);
    }
    ck_assert_uint_gt(fitting, 30);
}
#endif
