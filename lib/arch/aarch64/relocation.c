/* Most relocations fill a bit-field, and an address takes one for its page and one for the rest. */
#include "arch/relocation.h"

#include "arch/aarch64/classify.h"

#include <string.h>

/* Newer than the oldest <elf.h> that hotpatch compiles with. */
#define R_AARCH64_PLT32_ 314
#define R_AARCH64_GOTPCREL32_ 315

/* What hp_relocation_type.encoding holds. */
enum {
    DATA,
    AIMED,    /* a branch, a literal load, adr or adrp */
    LOW_BITS, /* the 12 that an add or an access adds to a page */
    LOW_12,   /* the same field, where no other instruction has the rest */
    HIGH_12,  /* the next 12, for a shifted add */
    GOT_OFFSET,
    PIECE,      /* 16 bits for a mov or movk, whose shift says which */
    LAST_PIECE, /* the highest of those */
};

typedef struct {
    uint32_t number;
    hp_relocation_type type;
} row;

#define TYPE(suffix, ...)                                                                          \
    {                                                                                              \
        R_AARCH64_##suffix, {                                                                      \
            .name = "R_AARCH64_" #suffix, __VA_ARGS__                                              \
        }                                                                                          \
    }
#define FIELD(what, how) .use = (what), .size = WORD_SIZE, .encoding = (how)
#define RELATIVE(what, reach) FIELD(what, AIMED), .origin = HP_FROM_PLACE, .reach_bits = (reach)
#define DISTANCE(what, bytes) .use = (what), .size = (bytes), .origin = HP_FROM_PLACE

static const row types[] = {
    TYPE(ABS64, .use = HP_USES_ADDRESS, .size = 8),
    TYPE(CALL26, RELATIVE(HP_USES_CALL, 27)),
    TYPE(JUMP26, RELATIVE(HP_USES_CALL, 27)),
    TYPE(ADR_PREL_PG_HI21, RELATIVE(HP_USES_ADDRESS, 32)),
    TYPE(ADD_ABS_LO12_NC, FIELD(HP_USES_ADDRESS, LOW_BITS)),
    TYPE(PREL32, DISTANCE(HP_USES_ADDRESS, 4), .reach_bits = 31),
    TYPE(ADR_GOT_PAGE, RELATIVE(HP_USES_GOT, 32)),
    TYPE(LD64_GOT_LO12_NC, FIELD(HP_USES_GOT, LOW_BITS)),
    TYPE(LDST8_ABS_LO12_NC, FIELD(HP_USES_ADDRESS, LOW_BITS)),
    TYPE(LDST16_ABS_LO12_NC, FIELD(HP_USES_ADDRESS, LOW_BITS)),
    TYPE(LDST32_ABS_LO12_NC, FIELD(HP_USES_ADDRESS, LOW_BITS)),
    TYPE(LDST64_ABS_LO12_NC, FIELD(HP_USES_ADDRESS, LOW_BITS)),
    TYPE(LDST128_ABS_LO12_NC, FIELD(HP_USES_ADDRESS, LOW_BITS)),
    TYPE(NONE, .use = HP_USES_NOTHING),
    TYPE(ABS32, .use = HP_USES_ADDRESS, .size = 4, .is_unsigned = true, .reach_bits = 31),
    TYPE(PREL64, DISTANCE(HP_USES_ADDRESS, 8)),
    TYPE(PLT32_, DISTANCE(HP_USES_CALL, 4)),
    TYPE(GOTPCREL32_, DISTANCE(HP_USES_GOT, 4)),
    TYPE(CONDBR19, RELATIVE(HP_USES_CALL, 20)),
    TYPE(TSTBR14, RELATIVE(HP_USES_CALL, 15)),
    TYPE(ADR_PREL_LO21, RELATIVE(HP_USES_ADDRESS, 20)),
    TYPE(LD_PREL_LO19, RELATIVE(HP_USES_ADDRESS, 20)),
    TYPE(ADR_PREL_PG_HI21_NC, RELATIVE(HP_USES_ADDRESS, 32)),
    TYPE(GOT_LD_PREL19, RELATIVE(HP_USES_GOT, 20)),
    TYPE(LD64_GOTPAGE_LO15, FIELD(HP_USES_GOT, GOT_OFFSET), .origin = HP_FROM_GOT),
    TYPE(MOVW_UABS_G0_NC, FIELD(HP_USES_ADDRESS, PIECE)),
    TYPE(MOVW_UABS_G1_NC, FIELD(HP_USES_ADDRESS, PIECE)),
    TYPE(MOVW_UABS_G2_NC, FIELD(HP_USES_ADDRESS, PIECE)),
    TYPE(MOVW_UABS_G3, FIELD(HP_USES_ADDRESS, LAST_PIECE)),
    TYPE(TLSLE_ADD_TPREL_HI12, FIELD(HP_USES_TLS_OFFSET, HIGH_12)),
    TYPE(TLSLE_ADD_TPREL_LO12, FIELD(HP_USES_TLS_OFFSET, LOW_12)),
    TYPE(TLSLE_ADD_TPREL_LO12_NC, FIELD(HP_USES_TLS_OFFSET, LOW_BITS)),
    TYPE(TLSLE_MOVW_TPREL_G2, FIELD(HP_USES_TLS_OFFSET, LAST_PIECE)),
    TYPE(TLSLE_MOVW_TPREL_G1, FIELD(HP_USES_TLS_OFFSET, LAST_PIECE)),
    TYPE(TLSLE_MOVW_TPREL_G1_NC, FIELD(HP_USES_TLS_OFFSET, PIECE)),
    TYPE(TLSLE_MOVW_TPREL_G0_NC, FIELD(HP_USES_TLS_OFFSET, PIECE)),
    TYPE(TLSIE_ADR_GOTTPREL_PAGE21, RELATIVE(HP_USES_TLS_OFFSET_GOT, 32)),
    TYPE(TLSIE_LD64_GOTTPREL_LO12_NC, FIELD(HP_USES_TLS_OFFSET_GOT, LOW_BITS)),
    TYPE(TLSIE_LD_GOTTPREL_PREL19, RELATIVE(HP_USES_TLS_OFFSET_GOT, 20)),
    TYPE(TLSGD_ADR_PAGE21, RELATIVE(HP_USES_TLS_INDEX_GOT, 32)),
    TYPE(TLSGD_ADD_LO12_NC, FIELD(HP_USES_TLS_INDEX_GOT, LOW_BITS)),
    TYPE(TLSDESC_ADR_PAGE21, RELATIVE(HP_USES_TLS_DESCRIPTOR, 32)),
    TYPE(TLSDESC_LD64_LO12, FIELD(HP_USES_TLS_DESCRIPTOR, LOW_BITS)),
    TYPE(TLSDESC_ADD_LO12, FIELD(HP_USES_TLS_DESCRIPTOR, LOW_BITS)),
    TYPE(TLSDESC_LD_PREL19, RELATIVE(HP_USES_TLS_DESCRIPTOR, 20)),
    TYPE(TLSDESC_ADR_PREL21, RELATIVE(HP_USES_TLS_DESCRIPTOR, 20)),
    TYPE(TLS_DTPREL, .use = HP_USES_TLS_BLOCK_OFFSET, .size = 8),
    TYPE(TLSDESC_CALL, .use = HP_USES_NOTHING),
};

const hp_relocation_type *hp_relocation_lookup(uint32_t type) {
    for (size_t i = 0; i < HP_COUNT(types); i++)
        if (types[i].number == type)
            return &types[i].type;
    return NULL;
}

static bool set_offset(a64 *word, uint64_t offset) {
    a64_facts facts = a64_classify(*word);
    uint64_t unit = facts.form == FORM_SCALED ? facts.access_size : 1;
    *word = with_bits(*word, 10, 12, offset / unit);
    return offset % unit == 0 && offset / unit < ADRP_PAGE;
}

static bool fill(unsigned encoding, uint64_t value, hp_relocation_input input, a64 *word) {
    uint64_t piece = value >> 16 * bits(*word, 21, 2);
    switch (encoding) {
    case AIMED:
        return a64_aim(word, input.place, value);
    case LOW_BITS:
        return set_offset(word, value % ADRP_PAGE);
    case LOW_12:
        return set_offset(word, value);
    case HIGH_12:
        return set_offset(word, value / ADRP_PAGE);
    case GOT_OFFSET:
        return set_offset(word, value - hp_align_down(input.got, ADRP_PAGE));
    default:
        *word = with_bits(*word, 5, 16, piece);
        return encoding == PIECE || piece <= UINT16_MAX;
    }
}

bool hp_apply_relocation(const hp_relocation_type *type, hp_relocation_input input,
                         uint8_t *field) {
    uint64_t value = input.referent + (uint64_t)input.addend;
    if (type->encoding == DATA) {
        value -= type->origin == HP_FROM_PLACE ? input.place : 0;
        if (type->is_unsigned ? hp_load(&value, type->size) != value
                              : !hp_fits_signed((int64_t)value, type->size))
            return false;
        memcpy(field, &value, type->size);
        return true;
    }
    /* Here an addend would belong to the slot's content, and a symbol has one slot. */
    bool is_slot = type->use != HP_USES_ADDRESS && type->use != HP_USES_CALL &&
                   type->use != HP_USES_TLS_OFFSET;
    a64 word = word_at(field);
    if ((is_slot && input.addend) || !fill(type->encoding, value, input, &word))
        return false;
    set_word(field, word);
    return true;
}

bool hp_relocation_has_limited_reach(const hp_relocation_type *type) {
    return type->use == HP_USES_ADDRESS && type->reach_bits;
}

hp_range hp_window_for_outside(const hp_relocation_type *type, uint64_t address) {
    /* A little short, to leave room for offsets within an object. */
    uint64_t distance = (UINT64_C(1) << type->reach_bits) / 256 * 255;
    if (type->origin != HP_FROM_PLACE)
        return (hp_range){0, UINT64_MAX};
    return (hp_range){address - hp_min(address, distance), hp_span(address, distance).end};
}

hp_range hp_window_for_inside(const hp_relocation_type *type) {
    return (hp_range){0, type->origin == HP_FROM_ZERO ? INT32_MAX : UINT64_MAX};
}

hp_range hp_reach_of_operand(uint64_t address) {
    return hp_window_for_outside(hp_relocation_lookup(R_AARCH64_ADR_PREL_PG_HI21), address);
}

uint32_t hp_pointer_relocation(void) {
    return R_AARCH64_ABS64;
}

hp_dynamic_kind hp_dynamic_kind_of(uint32_t type) {
    switch (type) {
    case R_AARCH64_JUMP_SLOT:
        return HP_DYNAMIC_CALL_SLOT;
    case R_AARCH64_GLOB_DAT:
        return HP_DYNAMIC_ADDRESS_SLOT;
    case R_AARCH64_COPY:
        return HP_DYNAMIC_COPY;
    case R_AARCH64_IRELATIVE:
        return HP_DYNAMIC_RESOLVED;
    case R_AARCH64_TLS_TPREL:
        return HP_DYNAMIC_TLS_OFFSET;
    case R_AARCH64_TLS_DTPMOD:
        return HP_DYNAMIC_TLS_MODULE;
    case R_AARCH64_TLSDESC:
        return HP_DYNAMIC_TLS_DESCRIPTOR;
    default:
        return HP_DYNAMIC_OTHER;
    }
}
