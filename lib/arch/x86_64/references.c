/* A fast first pass over a whole module, so that only a few functions need decoding. */
#include "arch/instruction.h"
#include "arch/x86_64/opcodes.h"

#include <emmintrin.h>
#include <string.h>

typedef struct {
    hp_arena *arena;
    const uint8_t *code;
    hp_range where, hull;
    const hp_ranges *targets;
    hp_suspects *found;
} search;

static bool is_short_transfer(uint8_t opcode) {
    return opcode == OP_SHORT_JUMP || (opcode & 0xf0) == OP_SHORT_BRANCH || (opcode & 0xfc) == 0xe0;
}

static bool is_long_transfer(const uint8_t *code, size_t at) {
    return code[at] == OP_CALL || code[at] == OP_JUMP ||
           (at > 0 && code[at - 1] == OP_ESCAPE && (code[at] & 0xf0) == OP_BRANCH);
}

static inline uint64_t long_target(const search *pass, size_t at) {
    int32_t distance = 0;
    memcpy(&distance, pass->code + at + 1, sizeof distance);
    return pass->where.start + at + HP_JUMP_SIZE + (uint64_t)(int64_t)distance;
}

static inline hp_error *consider(const search *pass, size_t at, uint64_t target) {
    if (hp_contains(pass->hull, target) && hp_ranges_contain(pass->targets, target))
        HP_PUSH(pass->arena, pass->found, (hp_suspect){pass->where.start + at, target});
    return NULL;
}

static hp_error *find_short_transfers(const search *pass) {
    const uint64_t reach = 256;
    uint64_t from = pass->where.start;
    HP_EACH (target, pass->targets) {
        from = hp_max(from, target->start - hp_min(target->start, reach));
        for (; from + HP_SHORT_JUMP_SIZE <= hp_min(pass->where.end, target->end + reach); from++) {
            size_t at = from - pass->where.start;
            if (is_short_transfer(pass->code[at]))
                HP_TRY(consider(pass, at,
                                from + HP_SHORT_JUMP_SIZE + (uint64_t)(int8_t)pass->code[at + 1]));
        }
    }
    return NULL;
}

/* Whether a long transfer at any of the next 16 bytes could lead into the hull. It reads each as
 * one, modulo 4 GiB, which is quicker than to look at the opcodes. */
static inline bool could_reach_hull(const search *pass, size_t at) {
    const uint32_t sign = UINT32_C(1) << 31;
    const __m128i size =
        _mm_set1_epi32((int)((uint32_t)hp_min(hp_size(pass->hull), UINT32_MAX) ^ sign));
    uint32_t first = (uint32_t)(pass->where.start + at + HP_JUMP_SIZE - pass->hull.start) ^ sign;
    __m128i origins = _mm_add_epi32(_mm_set1_epi32((int)first), _mm_setr_epi32(0, 4, 8, 12));
    __m128i within = _mm_setzero_si128();
    for (size_t shift = 0; shift < 4; shift++) {
        __m128i distances =
            _mm_loadu_si128((const __m128i *)(const void *)(pass->code + at + shift + 1));
        within = _mm_or_si128(within, _mm_cmplt_epi32(_mm_add_epi32(origins, distances), size));
        origins = _mm_add_epi32(origins, _mm_set1_epi32(1));
    }
    return _mm_movemask_epi8(within) || hp_size(pass->hull) >= UINT32_MAX;
}

static hp_error *find_long_transfers(const search *pass) {
    const size_t block = sizeof(__m128i);
    size_t size = hp_size(pass->where);
    for (size_t start = 0; start < size; start += block) {
        if (start + block + HP_JUMP_SIZE <= size && !could_reach_hull(pass, start))
            continue;
        for (size_t at = start; at < start + block && at + HP_JUMP_SIZE <= size; at++)
            if (is_long_transfer(pass->code, at))
                HP_TRY(consider(pass, at, long_target(pass, at)));
    }
    return NULL;
}

/* Any four bytes may be a distance or an address. */
static hp_error *find_operands(const search *pass) {
    size_t size = hp_size(pass->where);
    for (size_t at = 0; at + HP_JUMP_SIZE <= size; at++) {
        /* An immediate of 1, 2 or 4 bytes may follow a displacement. */
        for (uint64_t trailing = 0; trailing <= 4; trailing += hp_max(trailing, 1))
            HP_TRY(consider(pass, at, long_target(pass, at) + trailing));
        HP_TRY(consider(pass, at, hp_load(pass->code + at + 1, 4)));
        HP_TRY(consider(pass, at, hp_load(pass->code + at + 1, hp_min(8, size - at - 1))));
    }
    return NULL;
}

hp_error *hp_find_suspects(hp_arena *arena, const uint8_t *code, hp_range where,
                           const hp_ranges *targets, hp_reference_search kind, hp_suspects *found) {
    if (targets->count == 0)
        return NULL;
    search pass = {arena,   code,
                   where,   {targets->items[0].start, targets->items[targets->count - 1].end},
                   targets, found};
    HP_TRY(find_short_transfers(&pass));
    HP_TRY(kind == HP_FIND_OPERANDS_TOO ? find_operands(&pass) : find_long_transfers(&pass));
    HP_SORT(found, hp_compare_starts);
    return NULL;
}

uint64_t hp_address_referred_to(const hp_instruction *instruction, const hp_ranges *targets,
                                hp_reference_search kind) {
    bool wants_operands = kind == HP_FIND_OPERANDS_TOO;
    if (instruction->relative.size || (wants_operands && instruction->pc_relative))
        return hp_ranges_contain(targets, instruction->target) ? instruction->target : 0;
    const hp_field fields[] = {instruction->immediate, instruction->displacement};
    for (size_t i = 0; wants_operands && i < HP_COUNT(fields); i++)
        if (fields[i].size >= sizeof(uint32_t) &&
            hp_ranges_contain(targets, (uint64_t)fields[i].value))
            return (uint64_t)fields[i].value;
    return 0;
}
