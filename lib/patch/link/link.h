/* Lays out a patch and relocates it in local buffers. It never reads the target. */
#pragma once

#include "arch/pads.h"
#include "elf/object.h"

/* What an extern stands for. */
typedef struct {
    bool is_bound;
    bool is_resolver;    /* `address` is an IFUNC resolver that has yet to run */
    bool is_tls_lookup;  /* __tls_get_addr; `address` is the process's own, or 0 */
    bool is_own_control; /* `address` is an offset from the start of the patch's memory */
    bool is_helper;      /* one of hp_is_compiler_helper, which the patch gets a copy of */
    bool is_table;       /* _GLOBAL_OFFSET_TABLE_; `is_own_control` is set too */
    bool is_exported;    /* so any indirect branch may land on it */
    bool lacks_landing;  /* an indirect call would fault, so its veneer serves as its address */
    uint64_t address;    /* or a thread-local variable's offset */
    uint64_t tls_module; /* 0 if that offset is from the thread pointer */
    uint64_t tls_owner;  /* an address in the module that defines a thread-local variable */
    /* For a function that acts for the module of its return address, as dlsym does: a return
     * instruction in the patched module. Otherwise 0. */
    uint64_t return_through;
    uint32_t return_form; /* from hp_lendable_return */
} hp_binding;

/* Whether the extern's address is that of its veneer in the patch. */
static inline bool hp_lies_in_veneer(const hp_binding *binding) {
    return binding->is_resolver || binding->is_tls_lookup || binding->is_helper;
}

typedef struct {
    hp_binding binding;
    /* Offsets in the code block, and for `resolved` in the data block; 0 for none. */
    uint64_t got, tls_got, tls_module_got, tls_descriptor, veneer, resolved;
    uint64_t proxy; /* the address of the pad that calls it through `return_through` */
} hp_link_symbol;

/* Stands between the patch's own calls and a function of the program that another patch changed. */
typedef struct {
    uint64_t function;
    hp_preservation preservation; /* its return addresses are offsets in the code block */
    hp_ranges transfers;          /* the calls and jumps that go to it, as such offsets; merged */
    uint64_t address;
} hp_link_thunk;

typedef struct {
    hp_arena *arena;
    const hp_object *object;
    hp_link_symbol *symbols;
    uint64_t *offsets; /* of each section in its block */
    uint64_t text_size, code_size, data_size, frames_size;
    uint64_t got; /* an offset in the code block */
    uint64_t code_alignment, data_alignment;
    hp_range window; /* where the patch must lie, for references that no veneer can extend */
    const char *tightest_symbol;
    uint64_t tls_lookup; /* the process's __tls_get_addr, or 0 */
    uint64_t static_tls_resolver, dynamic_tls_resolver;
    HP_VECTOR(hp_link_thunk) thunks;

    /* Addresses in the target. The caller sets them before hp_link_address and hp_link_emit. */
    uint64_t region, code, data, frames;
} hp_link;

hp_error *hp_link_new(hp_arena *arena, const hp_object *object, hp_link *link);
/* Call once the bindings are filled in. */
hp_error *hp_link_lay_out(hp_link *link);
uint64_t hp_link_address(const hp_link *link, hp_pointer pointer);
/* Emits the pads that the patch's own code calls: thunks, proxies and TLS resolvers. Call it before
 * hp_link_emit. */
hp_error *hp_link_emit_thunks(hp_link *link, hp_pads *pads);
/* The blocks must be zeroed and of the sizes in `link`. */
hp_error *hp_link_emit(const hp_link *link, uint8_t *code, uint8_t *data, uint8_t *frames);
