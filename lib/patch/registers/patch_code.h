/* The code of a patch, applied or about to be, as a caller of the program's functions. A patch that
 * hotpatch-build compiled from the program's sources counts on the same promises as the program. */
#pragma once

#include "patch/link/link.h"
#include "patch/record/record.h"
#include "program/code.h"

/* A direct call, jump or branch that leaves its function. */
typedef struct {
    uint64_t target; /* behind any veneer */
    hp_range instruction;
    bool is_call;
    hp_range function;
} hp_patch_transfer;

typedef HP_VECTOR(hp_patch_transfer) hp_patch_transfers;

typedef struct {
    hp_buffer code;
    hp_range frames;
    hp_labels functions;            /* sorted */
    hp_patch_transfers transfers;   /* of those functions, sorted by target */
    hp_patch_transfers thunk_calls; /* the calls that its pads make, sorted by target */
    hp_frame_rules *rules;
    bool has_rules;
} hp_patch_code;

hp_error *hp_read_applied_code(hp_program *program, const hp_record *record, hp_patch_code *patch);
hp_error *hp_read_linked_code(hp_program *program, const hp_link *link, const hp_buffer *code,
                              hp_patch_code *patch);

/* Decodes from the bytes in `code`; false outside them. */
bool hp_decode_buffered(const hp_program *program, const hp_buffer *code, uint64_t address,
                        hp_instruction *instruction);
/* Like hp_decode_range. The target of each direct transfer is the address behind any veneer. */
hp_error *hp_decode_patch_function(const hp_program *program, hp_arena *arena,
                                   const hp_patch_code *patch, hp_range function,
                                   hp_instructions *body, uint64_t *end);
/* Fills in `rules`, which stays NULL if the patch has no unwind tables. */
hp_error *hp_load_patch_rules(hp_arena *arena, hp_patch_code *patch);
/* The part of a sorted list that leads to this address. */
hp_patch_transfers hp_transfers_to(const hp_patch_transfers *all, uint64_t target);
