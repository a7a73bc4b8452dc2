/* Pads are the small pieces of code between a site and a patch. Their sizes do not depend on
 * addresses, so they can be measured before their memory is placed. Each emitter returns the
 * address at which its pad is entered. */
#pragma once

#include "arch/instruction.h"

/* Where a frame begins, from the unwind tables: a DWARF register plus an offset. */
typedef struct {
    bool is_known;
    int base; /* -1 for a rule that is an expression */
    int64_t offset;
} hp_frame_origin;

typedef struct {
    hp_buffer *code;
    hp_buffer *frames; /* .eh_frame entries for the pads that can be on a thread's stack */
} hp_pads;

/* The routines that all gates of a patch call. */
typedef struct {
    uint64_t park;   /* sleeps while the 32-bit word at `hold` is 1; clears it after a time-out */
    uint64_t decide; /* tests the byte that the pointer at `selector` points to */
} hp_gatekeeper;

/* `decide` is emitted right behind `park`, so the two addresses bound the parking code. Go has
 * small stacks, and keeps nothing in vector registers across a call. */
hp_gatekeeper hp_emit_gatekeeper(hp_pads *pads, uint64_t hold, uint64_t selector,
                                 bool has_small_stacks);

typedef struct {
    uint64_t on, link;
    uint64_t unpatched; /* what `link` holds while no other patch shares the site */
} hp_gate_ways;

/* A gate goes to `on` if the switch is set, else to the address stored at `link`. One in the middle
 * of a function keeps the flags and the red zone; one at a call boundary can park its thread. */
uint64_t hp_emit_gate(hp_pads *pads, const hp_gatekeeper *keeper, bool mid_function,
                      hp_gate_ways ways);
/* The part of such a gate in which a thread has yet to choose its way. */
hp_range hp_gate_parking_spot(uint64_t gate);

uint64_t hp_emit_veneer(hp_buffer *code, uint64_t target);
/* The same for a target that any indirect branch may land on: patch memory, or a function that its
 * module exports. */
uint64_t hp_emit_quick_veneer(hp_buffer *code, uint64_t target);
/* Where the veneer in these bytes leads, or 0 if they are not one. */
uint64_t hp_veneer_target(const uint8_t *bytes, size_t size, uint64_t address);
uint64_t hp_emit_jump_through(hp_buffer *code, uint64_t slot);
uint64_t hp_emit_return(hp_buffer *code);
uint64_t hp_emit_return_constant(hp_buffer *code, int64_t value);
uint64_t hp_emit_trap(hp_buffer *code);

/* A count is the sum of 2^`order` words, which lie `stride` bytes apart. */
typedef struct {
    uint64_t first;
    uint32_t stride;
    uint8_t order; /* from 1 to 16 */
} hp_counter;

/* Adds 1 to a word of the counter, atomically, and goes on to `next`. It chooses the word by the
 * processor or by the stack, so that running threads seldom share one. It keeps all registers, and
 * in the middle of a function the flags and the red zone too. */
uint64_t hp_emit_counting(hp_pads *pads, hp_counter counter, bool mid_function, uint64_t next);

/* Whether other code can return through these instructions, the end of some function. The result is
 * 0 if not, and otherwise the form that the next two take. */
uint32_t hp_lendable_return(const hp_instruction *first, size_t rest);
/* Whether an unwinder that applies this rule there gets on to the borrower's caller. */
bool hp_lent_return_unwinds(uint32_t form, hp_frame_origin frame, int64_t frame_pointer_at);
/* Calls a function that takes its arguments in registers, so that its return address is `lent`. It
 * fails under a shadow stack. */
uint64_t hp_emit_call_from(hp_pads *pads, uint64_t function, uint64_t lent, uint32_t form);

/* Functions that compilers call and linkers take from a static library. Each fits this room. */
#define HP_COMPILER_HELPER_ROOM 64U
bool hp_is_compiler_helper(const char *name);
void hp_emit_compiler_helper(hp_buffer *code, const char *name);

/* Calls a C function from anywhere, keeping all registers, flags and the red zone. */
uint64_t hp_emit_transparent_call(hp_pads *pads, uint64_t function, uint64_t resume);

/* A copy of consecutive instructions that works at its new address and then goes on after them. */
bool hp_can_displace(const hp_instruction *instructions, size_t count);
hp_error *hp_emit_displaced(hp_buffer *code, const hp_instruction *landing_pad,
                            const hp_instruction *instructions, size_t count, uint64_t *address);
/* Behind a landing pad that signs the return address, an entry's jump has to lead through this
 * code, which undoes that. The displaced copy signs it again. */
uint64_t hp_emit_unsigning(hp_buffer *code, const hp_instruction *landing_pad);

/* A direct call whose caller counts on scratch registers. */
typedef struct {
    uint64_t return_address;
    uint32_t frame_size; /* an upper bound on its stack arguments; 0 with `frame_pointer` */
    bool frame_pointer;  /* the bound is taken from the frame pointer, at run time */
} hp_caller;

typedef struct {
    hp_register_set registers;
    uint8_t vector_size;
    HP_VECTOR(hp_caller) callers; /* sorted */
    bool realigns;                /* also serve any unlisted caller whose stack is misaligned */
} hp_preservation;

static inline bool hp_needs_thunk(const hp_preservation *preservation) {
    return preservation->callers.count || preservation->realigns;
}

#define HP_MAX_STACK_ARGUMENTS 4096U

/* Emits a thunk. For the listed callers it calls `function` on an aligned stack and restores the
 * registers. For all others it jumps straight to `function`. */
uint64_t hp_emit_preserving_call(hp_pads *pads, const hp_preservation *preservation,
                                 uint64_t function);
