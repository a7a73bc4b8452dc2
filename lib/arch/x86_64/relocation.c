#include "arch/relocation.h"

#include <string.h>

#define TYPE(suffix, ...) [R_X86_64_##suffix] = {.name = "R_X86_64_" #suffix, __VA_ARGS__}
#define RELATIVE(what, bytes) .use = (what), .size = (bytes), .origin = HP_FROM_PLACE

static const hp_relocation_type types[] = {
    TYPE(NONE, .use = HP_USES_NOTHING),
    TYPE(64, .use = HP_USES_ADDRESS, .size = 8),
    TYPE(32, .use = HP_USES_ADDRESS, .size = 4, .is_unsigned = true),
    TYPE(32S, .use = HP_USES_ADDRESS, .size = 4),
    TYPE(PC32, RELATIVE(HP_USES_ADDRESS, 4)),
    TYPE(PC64, RELATIVE(HP_USES_ADDRESS, 8)),
    TYPE(PLT32, RELATIVE(HP_USES_CALL, 4)),
    TYPE(GOTPCREL, RELATIVE(HP_USES_GOT, 4)),
    TYPE(GOTPCRELX, RELATIVE(HP_USES_GOT, 4)),
    TYPE(REX_GOTPCRELX, RELATIVE(HP_USES_GOT, 4)),
    TYPE(GOTPCREL64, RELATIVE(HP_USES_GOT, 8)),
    TYPE(GOTPC32, RELATIVE(HP_USES_ADDRESS, 4), .to_got = true),
    TYPE(GOTPC64, RELATIVE(HP_USES_ADDRESS, 8), .to_got = true),
    TYPE(GOT64, .use = HP_USES_GOT, .size = 8, .origin = HP_FROM_GOT),
    TYPE(GOTOFF64, .use = HP_USES_ADDRESS, .size = 8, .origin = HP_FROM_GOT),
    TYPE(PLTOFF64, .use = HP_USES_CALL, .size = 8, .origin = HP_FROM_GOT),
    TYPE(TPOFF32, .use = HP_USES_TLS_OFFSET, .size = 4),
    TYPE(GOTTPOFF, RELATIVE(HP_USES_TLS_OFFSET_GOT, 4)),
    TYPE(TLSGD, RELATIVE(HP_USES_TLS_INDEX_GOT, 4)),
    TYPE(TLSLD, RELATIVE(HP_USES_TLS_MODULE_GOT, 4)),
    TYPE(DTPOFF32, .use = HP_USES_TLS_BLOCK_OFFSET, .size = 4),
    TYPE(DTPOFF64, .use = HP_USES_TLS_BLOCK_OFFSET, .size = 8),
    TYPE(GOTPC32_TLSDESC, RELATIVE(HP_USES_TLS_DESCRIPTOR, 4)),
    TYPE(TLSDESC_CALL, .use = HP_USES_NOTHING),
};

const hp_relocation_type *hp_relocation_lookup(uint32_t type) {
    return type < HP_COUNT(types) && types[type].name ? &types[type] : NULL;
}

bool hp_apply_relocation(const hp_relocation_type *type, hp_relocation_input input,
                         uint8_t *field) {
    uint64_t value = (type->to_got ? input.got : input.referent) + (uint64_t)input.addend;
    if (type->origin != HP_FROM_ZERO)
        value -= type->origin == HP_FROM_PLACE ? input.place : input.got;
    if (type->is_unsigned ? hp_load(&value, type->size) != value
                          : !hp_fits_signed((int64_t)value, type->size))
        return false;
    memcpy(field, &value, type->size);
    return true;
}

bool hp_relocation_has_limited_reach(const hp_relocation_type *type) {
    return type->use == HP_USES_ADDRESS && type->size < sizeof(uint64_t);
}

hp_range hp_window_for_outside(const hp_relocation_type *type, uint64_t address) {
    return type->origin == HP_FROM_PLACE ? hp_reach(address) : (hp_range){0, UINT64_MAX};
}

hp_range hp_window_for_inside(const hp_relocation_type *type) {
    return (hp_range){0, type->origin == HP_FROM_ZERO ? INT32_MAX : UINT64_MAX};
}

uint32_t hp_pointer_relocation(void) {
    return R_X86_64_64;
}

hp_dynamic_kind hp_dynamic_kind_of(uint32_t type) {
    switch (type) {
    case R_X86_64_JUMP_SLOT:
        return HP_DYNAMIC_CALL_SLOT;
    case R_X86_64_GLOB_DAT:
        return HP_DYNAMIC_ADDRESS_SLOT;
    case R_X86_64_COPY:
        return HP_DYNAMIC_COPY;
    case R_X86_64_IRELATIVE:
        return HP_DYNAMIC_RESOLVED;
    case R_X86_64_TPOFF64:
        return HP_DYNAMIC_TLS_OFFSET;
    case R_X86_64_DTPMOD64:
        return HP_DYNAMIC_TLS_MODULE;
    case R_X86_64_TLSDESC:
        return HP_DYNAMIC_TLS_DESCRIPTOR;
    default:
        return HP_DYNAMIC_OTHER;
    }
}
