/* What linked code refers to. The linker has dropped its relocations, so they are found again. */
#pragma once

#include "arch/operand.h"
#include "arch/relocation.h"

/* An operand that counts from its own instruction. */
typedef struct {
    uint64_t field; /* its address */
    uint64_t target;
    enum {
        HP_GOES_TO, /* a call or a jump */
        HP_TAKES_ADDRESS,
        HP_ACCESSES
    } kind;
    uint8_t size;        /* of the field */
    uint8_t bias;        /* from the field to the address that its distance is counted from */
    uint8_t access_size; /* how many bytes an access reaches, at most */
    uint8_t alignment;   /* an access faults unless the target has it; 0 for any */
    bool is_table_base;  /* the code adds an entry of the table at `target` to that address */
    bool is_own_address; /* as when code of the large model looks for the GOT */
} hp_reference;

typedef struct {
    HP_VECTOR(hp_reference) references; /* by field; a jump within the code is none */
    uint8_t *starts;                    /* a bit for each byte at which an instruction starts */
    uint64_t end;                       /* of the last instruction that is not padding */
    uint64_t undecodable;               /* the address of the first such byte, or 0 */
    bool runs_off_end;                  /* into whatever follows it */
    bool has_call;
    bool has_indirect_jump;
    bool jumps_to_stored_address; /* one that it has neither computed nor taken from a table */
} hp_code_scan;

hp_error *hp_scan_code(hp_arena *arena, hp_decoder *decoder, const uint8_t *bytes, hp_range range,
                       hp_code_scan *scan);

static inline bool hp_starts_instruction(const hp_code_scan *scan, uint64_t offset) {
    return scan->starts[offset / 8] >> offset % 8 & 1;
}

enum {
    HP_DISTANCE_SIZE = 4 /* of a field that hp_distance_relocation fills */
};

/* The relocation that stores the distance from its field to what `use` calls for; 0 if none does.
 */
uint32_t hp_distance_relocation(hp_relocation_use use);
/* Whether this dynamic relocation stores its addend plus the module's load address. */
bool hp_is_relative_relocation(uint32_t type);
/* Whether it only puts a constant in a register, in memory or on the stack. */
bool hp_only_moves_constant(const hp_instruction *instruction);
/* Whether the code goes on to compare the address that `taker` puts in a register. `rest` is the
 * code after it, which is followed up to its first jump or return. */
bool hp_compares_taken_address(hp_decoder *decoder, const hp_instruction *taker,
                               const uint8_t *rest, size_t size);
/* The registers of a call's first two integer arguments. */
hp_register_set hp_first_two_arguments(void);
