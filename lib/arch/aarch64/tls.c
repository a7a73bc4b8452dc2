/* Static blocks lie above the thread pointer, behind two words. A descriptor is called with its own
 * address in x0. */
#include "arch/tls.h"

#include "arch/aarch64/saving.h"

enum {
    CONTROL_BLOCK_SIZE = 16
};

int64_t hp_executable_tls_offset(uint64_t address, uint64_t size, uint64_t alignment) {
    (void)size;
    return (int64_t)(CONTROL_BLOCK_SIZE +
                     ((address - CONTROL_BLOCK_SIZE) & (hp_max(alignment, 1) - 1)));
}

uint64_t hp_emit_tls_lookup(hp_buffer *code, uint64_t dynamic_lookup) {
    uint64_t start = PUT(code, ldp(IP0, IP1, X0, 0));
    a64_forward has_module = a64_put_forward(code, cbnz(IP0));
    PUT(code, mrs(X0, TPIDR_EL0), add(X0, X0, IP1), RET);
    a64_arrive(code, has_module);
    hp_emit_quick_veneer(code, dynamic_lookup);
    return start;
}

/* An offset can look like a pointer here, so the resolver has to tell. */
bool hp_tls_descriptor_is_static(hp_tls_descriptor descriptor,
                                 const uint8_t resolver[HP_TLS_RESOLVER_HEAD]) {
    a64 first = word_at(resolver);
    (void)descriptor;
    resolver += first == BTI_C || first == NOP ? WORD_SIZE : 0;
    return word_at(resolver) == ldr(X0, X0, 8) && word_at(resolver + WORD_SIZE) == RET;
}

uint64_t hp_emit_static_tls_resolver(hp_pads *pads) {
    uint64_t start = PUT(pads->code, ldr(X0, X0, 8), RET);
    a64_put_frame(pads->frames, (hp_range){start, hp_here(pads->code)}, NULL, 0);
    return start;
}

/* __tls_get_addr may call malloc, so all is saved. The ABI lets what only SVE has be lost. */
uint64_t hp_emit_dynamic_tls_resolver(hp_pads *pads, uint64_t dynamic_lookup) {
    const a64_saved saved = {0x7fffe, UINT32_MAX, .has_status = true};
    hp_buffer *code = pads->code;
    uint64_t start = hp_here(code);
    uint64_t body = a64_put_prologue(pads);
    a64_put_save(code, saved);
    a64_put_constant(code, IP0, dynamic_lookup);
    PUT(code, ldr(X0, X0, 8), blr(IP0), mrs(X1, TPIDR_EL0), sub(X0, X0, X1));
    a64_put_restore(code, saved);
    a64_put_epilogue(pads, body);
    a64_put_frame(pads->frames, hp_span(hp_emit_return(code), WORD_SIZE), NULL, 0);
    return start;
}

void hp_fold_tls_descriptor_calls(hp_instructions *body, hp_descriptor_test *is_descriptor,
                                  const void *context) {
    HP_EACH (one, body) {
        if (one->flow == HP_FLOW_INDIRECT_CALL && one->pc_relative &&
            is_descriptor(context, one->target)) {
            one->flow = HP_FLOW_NEXT;
            one->reads |= HP_INTEGER_RESULT;
            one->writes = HP_INTEGER_RESULT;
        }
    }
}
