/* ELF relocations: what each needs, and its value. Computing is separate from writing. */
#pragma once

#include "arch/arch.h"

typedef enum {
    HP_USES_NOTHING,
    HP_USES_ADDRESS,
    HP_USES_CALL, /* may go through a veneer */
    HP_USES_GOT,
    HP_USES_TLS_OFFSET,       /* the variable's offset from the thread pointer */
    HP_USES_TLS_OFFSET_GOT,   /* a slot that holds that offset */
    HP_USES_TLS_INDEX_GOT,    /* two slots that __tls_get_addr takes */
    HP_USES_TLS_MODULE_GOT,   /* the same, for the start of the variable's block */
    HP_USES_TLS_BLOCK_OFFSET, /* what to add to that */
} hp_relocation_use;

typedef struct {
    const char *name;
    hp_relocation_use use;
    uint8_t size;
    enum {
        HP_FROM_ZERO,
        HP_FROM_PLACE,
        HP_FROM_GOT
    } origin;
    bool is_unsigned;
    bool to_got; /* refers to the table itself, whatever its symbol */
} hp_relocation_type;

/* NULL for one that patches cannot use. */
const hp_relocation_type *hp_relocation_lookup(uint32_t type);
/* `referent` is the symbol, veneer or slot that the use calls for. False if it does not fit. */
bool hp_relocation_value(const hp_relocation_type *type, uint64_t referent, int64_t addend,
                         uint64_t place, uint64_t got, uint64_t *value);
/* The type that stores a whole address. */
uint32_t hp_pointer_relocation(void);

typedef enum {
    HP_DYNAMIC_OTHER,
    HP_DYNAMIC_CALL_SLOT,
    HP_DYNAMIC_ADDRESS_SLOT,
    HP_DYNAMIC_COPY,
    HP_DYNAMIC_RESOLVED, /* filled by the IFUNC resolver in the addend */
    HP_DYNAMIC_TLS_OFFSET,
    HP_DYNAMIC_TLS_MODULE,
} hp_dynamic_kind;

hp_dynamic_kind hp_dynamic_kind_of(uint32_t type);
/* The offset of the executable's thread-local block from the thread pointer. */
int64_t hp_executable_tls_offset(uint64_t address, uint64_t size, uint64_t alignment);
