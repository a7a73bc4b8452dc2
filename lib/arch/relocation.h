/* ELF relocations: what each type needs from the linker, and how it is applied. */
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
    HP_USES_TLS_BLOCK_OFFSET, /* the variable's offset within that block */
    HP_USES_TLS_DESCRIPTOR,   /* two slots that hold a TLS descriptor */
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
    bool to_got;                  /* refers to the table itself, whatever its symbol */
    uint8_t encoding, reach_bits; /* for the back end, where a field is not a plain number */
} hp_relocation_type;

/* NULL for one that patches cannot use. */
const hp_relocation_type *hp_relocation_lookup(uint32_t type);

typedef struct {
    uint64_t referent; /* the symbol, veneer or slot that the type's `use` calls for */
    int64_t addend;
    uint64_t place; /* the address of the field */
    uint64_t got;
} hp_relocation_input;

/* Writes the field. False, with the field unchanged, if the value does not fit. */
bool hp_apply_relocation(const hp_relocation_type *type, hp_relocation_input input, uint8_t *field);
/* Whether it refers to its symbol directly, in a field too narrow for some addresses. */
bool hp_relocation_has_limited_reach(const hp_relocation_type *type);
/* For such a type: where a patch must lie for the field to reach `address`, outside the patch. */
hp_range hp_window_for_outside(const hp_relocation_type *type, uint64_t address);
/* The same for a symbol inside the patch. */
hp_range hp_window_for_inside(const hp_relocation_type *type);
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
    HP_DYNAMIC_TLS_DESCRIPTOR,
} hp_dynamic_kind;

hp_dynamic_kind hp_dynamic_kind_of(uint32_t type);
