/* Whatever a running thread fetches during a write is the old instruction, the new, or a self-jump.
 */
#include "arch/sequence.h"
#include "arch/instruction.h"
#include "tests/support/support.h"

/* encoders_aarch64.c has the counterpart. */
#ifdef __x86_64__
typedef enum {
    TARGET,
    NOP,
    ALWAYS,
    IMMEDIATE,
    DISPLACEMENT,
    JUMP,
    TRAP
} edit_kind;

static const struct {
    const char *bytes;
    size_t size;
    edit_kind edit;
} samples[] = {
#define SAMPLE(bytes, edit)                                                                        \
    { bytes, sizeof(bytes) - 1, edit }
    SAMPLE("\xe8\x10\x20\x30\x00", TARGET),
    SAMPLE("\xe8\x10\x20\x30\x00", NOP),
    SAMPLE("\xe9\x10\x20\x30\x00", TARGET),
    SAMPLE("\xeb\x10", TARGET),
    SAMPLE("\x74\x10", TARGET),
    SAMPLE("\x74\x10", ALWAYS),
    SAMPLE("\x74\x10", NOP),
    SAMPLE("\x0f\x84\x10\x20\x30\x00", TARGET),
    SAMPLE("\x0f\x84\x10\x20\x30\x00", ALWAYS),
    SAMPLE("\x0f\x84\x10\x20\x30\x00", NOP),
    SAMPLE("\x83\xc0\x01", IMMEDIATE),
    SAMPLE("\x66\x81\xf9\x00\x10", IMMEDIATE),
    SAMPLE("\x48\x81\xff\xe8\x03\x00\x00", IMMEDIATE),
    SAMPLE("\x49\xbb\x01\x02\x03\x04\x05\x06\x07\x08", IMMEDIATE),
    SAMPLE("\x49\xc7\x84\xc9\x00\x01\x00\x00\x07\x00\x00\x00", IMMEDIATE),
    SAMPLE("\x49\xc7\x84\xc9\x00\x01\x00\x00\x07\x00\x00\x00", DISPLACEMENT),
    SAMPLE("\x49\x8b\x41\xf8", DISPLACEMENT),
    SAMPLE("\x66\x41\x0f\x6f\x81\x38\x01\x00\x00", DISPLACEMENT),
    SAMPLE("\xc4\x41\x7a\x7e\x8c\x09\x38\x01\x00\x00", DISPLACEMENT),
    SAMPLE("\x48\x83\x3d\x10\x20\x00\x00\x01", TARGET),
    SAMPLE("\x0f\x1f\x44\x00\x00", JUMP),
    SAMPLE("\x66\x2e\x0f\x1f\x84\x00\x00\x00\x00\x00", JUMP),
    SAMPLE("\x48\x8b\x05\x10\x20\x00\x00", JUMP),
    SAMPLE("\x48\x8b\x05\x10\x20\x00\x00", TRAP),
};

static int64_t random_of_size(uint64_t *seed, size_t size) {
    uint64_t bits = next_random(seed) >> next_random(seed) % 4 * 8;
    return hp_load_signed(&bits, size);
}

/* Makes the edit, and checks by decoding that it means what was asked. */
static void edit(hp_decoder *decoder, const hp_instruction *old, edit_kind kind, uint64_t *seed,
                 uint8_t *out) {
    hp_field field = kind == IMMEDIATE ? old->immediate : old->displacement;
    int64_t value = random_of_size(
        seed, kind == IMMEDIATE || kind == DISPLACEMENT ? field.size : 1 + 3U * (old->size > 2));
    uint64_t target =
        (kind == JUMP ? old->address + HP_JUMP_SIZE : hp_next_address(old)) + (uint64_t)value;
    memcpy(out, old->bytes, old->size);
    if (kind == NOP)
        hp_encode_nop(old->size, out);
    else if (kind == TRAP)
        hp_encode_trap(out);
    else
        ck_assert((kind == TARGET && hp_encode_target(old, target, out)) ||
                  (kind == ALWAYS && hp_encode_always(old, out)) ||
                  (kind == IMMEDIATE && hp_encode_immediate(old, value, out)) ||
                  (kind == DISPLACEMENT && hp_encode_displacement(old, value, out)) ||
                  (kind == JUMP && hp_encode_jump(old->address, target, out)));
    hp_instruction made;
    ck_assert(hp_decode(decoder, out, old->size, old->address, &made));
    const bool meant[] = {[TARGET] = made.target == target && made.flow == old->flow,
                          [NOP] = made.is_nop,
                          [ALWAYS] = made.flow == HP_FLOW_JUMP && made.target == old->target,
                          [IMMEDIATE] = made.immediate.value == value,
                          [DISPLACEMENT] = made.displacement.value == value,
                          [JUMP] = made.flow == HP_FLOW_JUMP && made.target == target,
                          [TRAP] = made.flow == HP_FLOW_TRAP};
    ck_assert_msg(meant[kind] && (made.size == old->size || kind >= JUMP), "%s became %s",
                  old->text, made.text);
}

static bool same_instruction(hp_decoder *decoder, uint64_t address, const uint8_t *a,
                             const uint8_t *b, size_t size) {
    hp_instruction first;
    hp_instruction second;
    return hp_decode(decoder, a, size, address, &first) &&
           hp_decode(decoder, b, size, address, &second) && first.size == second.size &&
           strcmp(first.text, second.text) == 0;
}

static void check_states(hp_decoder *decoder, const hp_write *write) {
    uint64_t words[4] = {0};
    uint64_t base = hp_align_down(write->address, 8);
    uint8_t *site = (uint8_t *)words + (write->address - base);
    hp_store stores[HP_MAX_STORES];
    size_t count = hp_plan_stores(write, stores);
    memcpy(site, write->before, write->size);
    ck_assert(count > 0 || write->address % 8 == 7);
    for (size_t i = 0; i < count; i++) {
        uint64_t *word = &words[(stores[i].word - base) / 8];
        bool is_sound = stores[i].word % 8 == 0 && (*word & stores[i].mask) == stores[i].before;
        *word = (*word & ~stores[i].mask) | stores[i].after;
        hp_instruction now;
        is_sound = is_sound && hp_decode(decoder, site, write->size, write->address, &now) &&
                   ((now.flow == HP_FLOW_JUMP && now.target == write->address) ||
                    same_instruction(decoder, write->address, site, write->before, write->size) ||
                    same_instruction(decoder, write->address, site, write->after, write->size));
        if (!is_sound)
            ck_abort_msg("store %zu of %zu at offset %lu is not sound", i, count,
                         write->address % 8);
    }
    if (count)
        ck_assert_mem_eq(site, write->after, write->size);
    memset(site, 0, write->size);
    ck_assert(!words[0] && !words[1] && !words[2] && !words[3]);
}

TEST_EACH(every_state_of_a_write_decodes_to_old_new_or_self_jump, samples) {
    HP_SCRATCH(arena);
    hp_decoder *decoder = NULL;
    uint64_t seed = (uint64_t)_i + 1;
    ck_assert_ptr_null(hp_decoder_new(&arena, &decoder));
    for (uint64_t round = 0; round < 800; round++) {
        hp_instruction old;
        hp_write write = {.address = 0x7f0000001000 + round % 16,
                          .size = (uint8_t)samples[_i].size,
                          .is_code = true};
        memcpy(write.before, samples[_i].bytes, write.size);
        ck_assert(hp_decode(decoder, write.before, write.size, write.address, &old) &&
                  old.size == write.size);
        edit(decoder, &old, samples[_i].edit, &seed, write.after);
        check_states(decoder, &write);
        hp_write back = write;
        memcpy(back.before, write.after, write.size);
        memcpy(back.after, write.before, write.size);
        check_states(decoder, &back);
    }
}
#endif

TEST(a_data_slot_takes_one_store_or_none) {
    uint64_t seed = 1;
    for (uint64_t round = 0; round < 4000; round++) {
        hp_write write = {.address = 0x1000 + round % 8, .size = (uint8_t)(1U << round / 8 % 4)};
        uint64_t values[] = {next_random(&seed), next_random(&seed)};
        memcpy(write.before, &values[0], write.size);
        memcpy(write.after, &values[1], write.size);
        hp_store stores[HP_MAX_STORES];
        size_t count = hp_plan_stores(&write, stores);
        ck_assert_uint_le(count, 1);
        if (write.address % write.size == 0)
            ck_assert(count == 1 &&
                      stores[0].after >> write.address % 8 * 8 == hp_load(write.after, write.size));
    }
}

TEST(the_search_for_transfers_finds_a_call_at_every_offset) {
    const uint64_t start = UINT64_C(0x7f00ffffffe0); /* its low half wraps within the code */
    uint64_t seed = 3;
    for (size_t at = 0; at + HP_JUMP_SIZE <= 70; at += HP_INSTRUCTION_ALIGNMENT) {
        HP_SCRATCH(arena);
        uint8_t code[70] = {0};
        hp_suspects found = {0};
        const uint64_t reach = BY_ARCH(1U << 30, 1U << 26);
        uint64_t target = hp_align_down(start + 4096 + next_random(&seed) % (2 * reach) - reach,
                                        HP_INSTRUCTION_ALIGNMENT);
        hp_range wanted = hp_span(target - at % 3, 3);
        ck_assert(hp_encode_jump(start + at, target, code + at));
        ck_assert_ptr_null(hp_find_suspects(&arena, code, hp_span(start, sizeof code),
                                            &(hp_ranges){&wanted, 1, 0}, false, &found));
        ck_assert(found.count == 1 && found.items[0].from == start + at &&
                  found.items[0].target == target);
    }
}
