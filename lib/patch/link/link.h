/* Lays out a patch and relocates it in local buffers. It knows nothing of the target. */
#pragma once

#include "arch/pads.h"
#include "elf/object.h"

/* What an extern stands for. */
typedef struct {
    bool is_bound;
    bool is_resolver;    /* `address` is an IFUNC resolver that has yet to run */
    bool is_tls_lookup;  /* __tls_get_addr; `address` is the process's own, or 0 */
    bool is_own_control; /* `address` is an offset from the start of the patch's memory */
    uint64_t address;    /* or a thread-local variable's offset */
    uint64_t tls_module;
} hp_binding;

typedef struct {
    hp_binding binding;
    /* Offsets in the code block, and for `resolved` in the data block; 0 for none. */
    uint64_t got, tls_got, tls_module_got, veneer, resolved;
    /* What the patch's own calls count on. Return addresses are offsets in the code block. */
    hp_preservation preservation;
    uint64_t thunk; /* the address that those calls go to instead, or 0 */
} hp_link_symbol;

typedef struct {
    hp_arena *arena;
    const hp_object *object;
    hp_link_symbol *symbols;
    uint64_t *offsets; /* of each section in its block */
    uint64_t text_size, code_size, data_size, frames_size;
    uint64_t got; /* an offset in the code block */
    uint64_t code_alignment, data_alignment;
    hp_range window; /* where all of it must lie, for the references that cannot be routed */
    const char *tightest_symbol;

    /* Set these, then ask for addresses and bytes. */
    uint64_t region, code, data, frames;
} hp_link;

hp_error *hp_link_new(hp_arena *arena, const hp_object *object, hp_link *link);
/* Call once the bindings are filled in. */
hp_error *hp_link_lay_out(hp_link *link);
uint64_t hp_link_address(const hp_link *link, hp_pointer pointer);
/* Emits the thunks that the register analysis asked for. Call it before hp_link_emit. */
hp_error *hp_link_emit_thunks(hp_link *link, hp_pads *pads);
/* The blocks must be zeroed and of the sizes in `link`. */
hp_error *hp_link_emit(const hp_link *link, uint8_t *code, uint8_t *data, uint8_t *frames);
