/* Thread-local storage: where the ABI puts it, and the code through which a patch finds it. */
#pragma once

#include "arch/pads.h"

/* The offset of the executable's thread-local block from the thread pointer. */
int64_t hp_executable_tls_offset(uint64_t address, uint64_t size, uint64_t alignment);

/* Stands in for __tls_get_addr, which is at `dynamic_lookup`. It also accepts module 0, which means
 * that the offset is from the thread pointer. */
uint64_t hp_emit_tls_lookup(hp_buffer *code, uint64_t dynamic_lookup);

/* A TLS descriptor is a function and its argument. The function returns the variable's offset from
 * the thread pointer, and keeps every other register. */
typedef struct {
    uint64_t resolver, argument;
} hp_tls_descriptor;

/* Whether the dynamic linker has stored the offset itself as the argument. */
#define HP_TLS_RESOLVER_HEAD 12U
bool hp_tls_descriptor_is_static(hp_tls_descriptor descriptor,
                                 const uint8_t resolver[HP_TLS_RESOLVER_HEAD]);
/* Emits the resolver for such a descriptor. */
uint64_t hp_emit_static_tls_resolver(hp_pads *pads);
/* Emits the resolver for a descriptor whose argument points to what __tls_get_addr takes. */
uint64_t hp_emit_dynamic_tls_resolver(hp_pads *pads, uint64_t dynamic_lookup);

typedef bool hp_descriptor_test(const void *context, uint64_t address);
/* Finds a function's calls through TLS descriptors, and turns each into what the compiler takes it
 * for: an instruction that changes one register and goes on. */
void hp_fold_tls_descriptor_calls(hp_instructions *body, hp_descriptor_test *is_descriptor,
                                  const void *context);
