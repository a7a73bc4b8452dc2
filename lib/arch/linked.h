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
    bool is_only_base;   /* of offsets: the code makes no other use of the address */
    uint8_t encoding;    /* for the back end; 0 for a distance in data */
    /* Where an address takes two instructions, one begins it and any number complete it. */
    enum {
        HP_WHOLE,
        HP_BEGINS,
        HP_COMPLETES,
        HP_FINDS_GOT
    } role;
    uint64_t leader; /* the field of the first that completes it; all must keep to its page */
} hp_reference;

/* A constant that code adds to an address in a register. The sum may lie in another variable. */
typedef struct {
    hp_reference reference; /* to the sum */
    size_t root;            /* the reference that the address comes from */
    size_t parent;          /* an earlier offset, plus one, if the address is its sum; or 0 */
    int64_t amount;
    bool is_exact;   /* the register always holds that address, and no index has been added */
    bool is_movable; /* hp_detour_to_address can make it lead elsewhere */
    bool is_step;    /* of a pointer that walks through an array */
} hp_offset;

/* Where execution goes on if one of these calls throws. */
typedef struct {
    hp_range calls;
    uint64_t pad;
} hp_landing;

typedef HP_VECTOR(hp_landing) hp_landings;

/* What it takes to follow registers through a function. Only where HP_SITES_HAVE_PARTS. */
typedef struct {
    /* The file's bytes from an address on, or NULL. */
    const uint8_t *(*read)(const void *file, uint64_t address, size_t *available);
    const void *file;
    hp_range got;
    hp_landings landings;
} hp_surroundings;

typedef struct {
    HP_VECTOR(hp_reference) references; /* by field; a jump within the code is none */
    HP_VECTOR(hp_offset) offsets;
    uint8_t *code;         /* as it was before the linker rewrote instructions; or NULL */
    uint64_t strange_jump; /* to an address that it computes in an unknown way; or 0 */
    uint64_t unfollowed;   /* an instruction with part of an address whose rest is unsure; or 0 */
    uint8_t *starts;       /* a bit for each byte at which an instruction starts */
    uint64_t end;          /* of the last instruction that is not padding */
    uint64_t undecodable;  /* the address of the first such byte, or 0 */
    bool runs_off_end;     /* into whatever follows it */
    bool has_call;
    bool has_indirect_jump;
    bool jumps_to_stored_address; /* one that it has neither computed nor taken from a table */
} hp_code_scan;

hp_error *hp_scan_code(hp_arena *arena, hp_decoder *decoder, const hp_surroundings *around,
                       const uint8_t *bytes, hp_range range, hp_code_scan *scan);
/* The relocation that makes its field lead to what `use` calls for; 0 if none does. */
uint32_t hp_reference_relocation(const hp_reference *reference, hp_relocation_use use);
void hp_clear_reference(const hp_reference *reference, uint8_t *field);
/* Whether it names code that a linker has added, which hp_scan_code sees through. */
bool hp_is_linkers_stub(const char *name);

static inline bool hp_starts_instruction(const hp_code_scan *scan, uint64_t offset) {
    return scan->starts[offset / 8] >> offset % 8 & 1;
}

enum {
    HP_DISTANCE_SIZE = 4 /* of a field that hp_distance_relocation fills */
};

/* The relocation that stores the distance from its field to what `use` calls for; 0 if none does.
 */
uint32_t hp_distance_relocation(hp_relocation_use use);
/* The same for an address, in a field of 8 bytes. */
uint32_t hp_long_distance_relocation(void);
/* Whether this dynamic relocation stores its addend plus the module's load address. */
bool hp_is_relative_relocation(uint32_t type);
/* Whether it only puts a constant in a register, in memory or on the stack. */
bool hp_only_moves_constant(const hp_instruction *instruction);
/* Whether the constant of such an instruction goes to memory, there or in the code after it. */
bool hp_stores_constant(const hp_instruction *mover, const uint8_t *rest, size_t size);
/* Whether the code goes on to compare the address that `taker` puts in a register. `rest` is the
 * code after it, which is followed up to its first jump or return. */
bool hp_compares_taken_address(hp_decoder *decoder, const hp_instruction *taker,
                               const uint8_t *rest, size_t size);
/* The registers of a call's first two integer arguments. */
hp_register_set hp_first_two_arguments(void);
