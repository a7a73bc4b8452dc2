/* Pads are the small pieces of code between a site and a patch. Their sizes do not depend on
 * addresses, so they can be measured before their memory is placed. Each emitter returns the
 * address at which its pad is entered. */
#pragma once

#include "arch/instruction.h"

typedef struct {
    hp_buffer *code;
    hp_buffer *frames; /* .eh_frame entries for the pads that can be on a thread's stack */
} hp_pads;

/* The routines that all gates of a patch call. */
typedef struct {
    uint64_t park;   /* sleeps while the 32-bit word at `hold` is 1; clears it after a time-out */
    uint64_t decide; /* tests the byte that the pointer at `selector` points to */
} hp_gatekeeper;

/* `decide` is emitted right behind `park`, so the two addresses bound the parking code. */
hp_gatekeeper hp_emit_gatekeeper(hp_pads *pads, uint64_t hold, uint64_t selector);

/* A gate goes to `on` if the switch is set, else to the address stored at `link`. One in the middle
 * of a function keeps the flags and the red zone; one at a call boundary can park its thread. */
uint64_t hp_emit_gate(hp_pads *pads, const hp_gatekeeper *keeper, bool mid_function, uint64_t on,
                      uint64_t link);
/* The part of such a gate in which a thread has yet to choose its way. */
hp_range hp_gate_parking_spot(uint64_t gate);

uint64_t hp_emit_veneer(hp_buffer *code, uint64_t target);
/* Where the veneer in these bytes leads, or 0 if they are not one. */
uint64_t hp_veneer_target(const uint8_t *bytes, size_t size, uint64_t address);
uint64_t hp_emit_jump_through(hp_buffer *code, uint64_t slot);
uint64_t hp_emit_return(hp_buffer *code);
uint64_t hp_emit_return_constant(hp_buffer *code, int64_t value);
uint64_t hp_emit_trap(hp_buffer *code);
/* Calls a function that takes its arguments in registers, so that its return address is
 * `return_instruction`: a plain return in some other code. It fails under a shadow stack. */
uint64_t hp_emit_call_from(hp_pads *pads, uint64_t function, uint64_t return_instruction);

/* Calls a C function from anywhere, keeping all registers, flags and the red zone. */
uint64_t hp_emit_transparent_call(hp_pads *pads, uint64_t function, uint64_t resume);

/* A copy of consecutive instructions that works at its new address and then goes on after them. */
bool hp_can_displace(const hp_instruction *instructions, size_t count);
hp_error *hp_emit_displaced(hp_buffer *code, const hp_instruction *instructions, size_t count,
                            uint64_t *address);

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
