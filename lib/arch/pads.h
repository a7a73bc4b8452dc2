/* The small pieces of code that stand between a site and a patch. A pad's size does not depend on
 * addresses, so they can be measured before their memory is placed. Each returns its address. */
#pragma once

#include "arch/instruction.h"

typedef struct {
    hp_buffer *code;
    hp_buffer *frames; /* .eh_frame entries for the pads that threads can dwell in */
} hp_pads;

/* The routines that all gates of a patch call. */
typedef struct {
    uint64_t park;   /* sleeps while the 32-bit word at `hold` is 1; clears it after a time-out */
    uint64_t decide; /* tests the byte that the pointer at `selector` points to */
} hp_gatekeeper;

/* `decide` follows `park`. */
hp_gatekeeper hp_emit_gatekeeper(hp_pads *pads, uint64_t hold, uint64_t selector);

/* A gate goes to `on` if the switch is set, else to the address stored at `link`. One in the middle
 * of a function keeps the flags and the red zone; one at a call boundary can park its thread. */
uint64_t hp_emit_gate(hp_pads *pads, const hp_gatekeeper *keeper, bool mid_function, uint64_t on,
                      uint64_t link);
/* The part of such a gate in which a thread has yet to choose its way. */
hp_range hp_gate_parking_spot(uint64_t gate);

uint64_t hp_emit_veneer(hp_buffer *code, uint64_t target);
uint64_t hp_emit_jump_through(hp_buffer *code, uint64_t slot);
uint64_t hp_emit_return(hp_buffer *code);
uint64_t hp_emit_return_constant(hp_buffer *code, int64_t value);
uint64_t hp_emit_trap(hp_buffer *code);
/* Stands in for __tls_get_addr: module 0 means an offset from the thread pointer. */
uint64_t hp_emit_tls_lookup(hp_buffer *code, uint64_t dynamic_lookup);

/* Calls a C function from anywhere, keeping all registers, flags and the red zone. */
uint64_t hp_emit_transparent_call(hp_pads *pads, uint64_t function, uint64_t resume);

/* A copy of consecutive instructions that works at its new address and then goes on after them. */
bool hp_can_displace(const hp_instruction *instructions, size_t count);
hp_error *hp_emit_displaced(hp_buffer *code, const hp_instruction *instructions, size_t count,
                            uint64_t *address);

/* A direct call whose caller counts on scratch registers. */
typedef struct {
    uint64_t return_address;
    uint32_t frame_size; /* bounds its stack arguments; 0 with `frame_pointer` */
    bool frame_pointer;
} hp_caller;

typedef struct {
    hp_register_set registers;
    uint8_t vector_size;
    HP_VECTOR(hp_caller) callers; /* sorted */
    bool realigns;                /* in their place, for any caller whose stack is not aligned */
} hp_preservation;

static inline bool hp_needs_thunk(const hp_preservation *preservation) {
    return preservation->callers.count || preservation->realigns;
}

#define HP_MAX_STACK_ARGUMENTS 4096U

/* Calls `function` and keeps the registers for the listed callers; others jump straight there. */
uint64_t hp_emit_preserving_call(hp_pads *pads, const hp_preservation *preservation,
                                 uint64_t function);
