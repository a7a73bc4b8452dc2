#include "arch/relocation.h"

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
};

const hp_relocation_type *hp_relocation_lookup(uint32_t type) {
    return type < HP_COUNT(types) && types[type].name ? &types[type] : NULL;
}

bool hp_relocation_value(const hp_relocation_type *type, uint64_t referent, int64_t addend,
                         uint64_t place, uint64_t got, uint64_t *value) {
    uint64_t result = (type->to_got ? got : referent) + (uint64_t)addend;
    if (type->origin != HP_FROM_ZERO)
        result -= type->origin == HP_FROM_PLACE ? place : got;
    if (type->is_unsigned ? hp_load(&result, type->size) != result
                          : !hp_fits_signed((int64_t)result, type->size))
        return false;
    *value = result;
    return true;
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
    default:
        return HP_DYNAMIC_OTHER;
    }
}

int64_t hp_executable_tls_offset(uint64_t address, uint64_t size, uint64_t alignment) {
    /* The block ends at the aligned thread pointer. */
    return -(int64_t)(hp_align_up(address + size, hp_max(alignment, 1)) - address);
}
