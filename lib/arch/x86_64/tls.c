/* Static blocks lie below the thread pointer, fs:0. A descriptor is called as `call [rax]`. */
#include "arch/tls.h"

#include "arch/x86_64/opcodes.h"
#include "arch/x86_64/processor.h"

#include <string.h>

extern const hp_template hp_template_tls_resolver;

int64_t hp_executable_tls_offset(uint64_t address, uint64_t size, uint64_t alignment) {
    /* The block ends at the aligned thread pointer. */
    return -(int64_t)(hp_align_up(address + size, hp_max(alignment, 1)) - address);
}

uint64_t hp_emit_tls_lookup(hp_buffer *code, uint64_t dynamic_lookup) {
    /* cmp qword [rdi], 0; jne dynamic; mov rax, fs:0; add rax, [rdi + 8]; ret */
    uint64_t start = EMIT(code, 0x48, 0x83, 0x3f, 0x00, 0x75, 14, 0x64, 0x48, 0x8b, 0x04, 0x25, 0,
                          0, 0, 0, 0x48, 0x03, 0x47, 0x08, OP_RETURN);
    hp_emit_veneer(code, dynamic_lookup);
    return start;
}

bool hp_tls_descriptor_is_static(hp_tls_descriptor descriptor,
                                 const uint8_t resolver[HP_TLS_RESOLVER_HEAD]) {
    (void)resolver;
    /* Every other argument is a pointer into user space. */
    return (int64_t)descriptor.argument < 0;
}

uint64_t hp_emit_static_tls_resolver(hp_pads *pads) {
    /* endbr64; mov rax, [rax + 8]; ret */
    uint64_t start = EMIT(pads->code, 0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x8b, 0x40, 0x08, OP_RETURN);
    hp_emit_frame(pads->frames, (hp_range){start, hp_here(pads->code)}, NULL, 0);
    return start;
}

uint64_t hp_emit_dynamic_tls_resolver(hp_pads *pads, uint64_t dynamic_lookup) {
    hp_save_area area = hp_save_area_for_compiled_code();
    const uint64_t constants[] = {dynamic_lookup, area.components, area.size};
    return hp_emit_template(pads->code, pads->frames, &hp_template_tls_resolver, constants,
                            HP_COUNT(constants));
}

static bool is_call_through_rax(const hp_instruction *one) {
    static const uint8_t call[] = {0xff, 0x10};
    return one->size == sizeof call && memcmp(one->bytes, call, sizeof call) == 0;
}

/* A virtual call has the same bytes, so what matters is where rax came from. The compiler may take
 * a descriptor's address once, and keep it in another register or on the stack. */
static bool rax_may_be_descriptor(const hp_instructions *body, size_t call,
                                  hp_descriptor_test *is_descriptor, const void *context) {
    for (size_t i = call; i-- > 0 && hp_falls_through(&body->items[i]);) {
        const hp_instruction *one = &body->items[i];
        if (hp_is_call(one))
            return false;
        if (!(one->writes & HP_INTEGER_RESULT))
            continue;
        if (one->pc_relative)
            return one->takes_address && is_descriptor(context, one->target);
        return !one->has_base || one->is_frame_access;
    }
    return true;
}

void hp_fold_tls_descriptor_calls(hp_instructions *body, hp_descriptor_test *is_descriptor,
                                  const void *context) {
    bool has_descriptor = false;
    HP_EACH (one, body)
        has_descriptor = has_descriptor || (one->pc_relative && one->takes_address &&
                                            is_descriptor(context, one->target));
    for (size_t i = 0; has_descriptor && i < body->count; i++) {
        hp_instruction *one = &body->items[i];
        if (is_call_through_rax(one) && rax_may_be_descriptor(body, i, is_descriptor, context)) {
            one->flow = HP_FLOW_NEXT;
            one->reads = one->writes = HP_INTEGER_RESULT;
        }
    }
}
