/* Puts the stubs of a borrowed thread together from templates.S. */
#include "arch/thread.h"
#include "arch/x86_64/opcodes.h"
#include "arch/x86_64/processor.h"

#include <sys/syscall.h>

extern const hp_template hp_template_give_back, hp_template_block_signals, hp_template_writer,
    hp_template_call, hp_template_report;
extern const uint8_t hp_template_given_back[];

enum {
    GIVE_BACK_WORDS = 11,
    REPORT_WORDS = 5,
    STEP_WORDS = 5
};

/* Returns the address at which the stub has restored the thread's signal mask. */
static uint64_t emit_give_back(hp_buffer *code, const hp_thread_state *state) {
    const hp_registers *saved = &state->registers;
    /* The kernel restarts an interrupted call only on the way out of that call. The stub has made
     * others since, so it has to set up the restart itself. */
    uint64_t resume = hp_resume_pc(saved);
    uint64_t rax = saved->rax;
    if (resume != saved->rip)
        rax =
            hp_fate_of_syscall(saved) == HP_SYSCALL_RESUMES ? SYS_restart_syscall : saved->orig_rax;
    const uint64_t constants[GIVE_BACK_WORDS] = {
        state->signal_mask, rax,       saved->rdi, saved->rsi, saved->rdx, saved->r10,
        saved->r8,          saved->r9, saved->rcx, saved->r11, resume,
    };
    uint64_t start =
        hp_emit_template(code, NULL, &hp_template_give_back, constants, GIVE_BACK_WORDS);
    return start +
           (uint64_t)((uintptr_t)hp_template_given_back - (uintptr_t)hp_template_give_back.bytes);
}

static hp_stub begin(const hp_buffer *code, const hp_thread_state *state) {
    hp_stub stub = {.start = state->registers, .owned.start = hp_here(code)};
    stub.start.rip = hp_here(code);
    stub.start.orig_rax = UINT64_MAX; /* no call for the kernel to restart */
    return stub;
}

size_t hp_syscall_stub_size(void) {
    return hp_align_up(8 + 2 + hp_template_give_back.size + GIVE_BACK_WORDS * sizeof(uint64_t), 8);
}

hp_stub hp_emit_syscall_stub(hp_buffer *code, const hp_thread_state *state) {
    hp_put_integer(code, HP_STUB_MARK, 8);
    hp_stub stub = begin(code, state);
    EMIT(code, OP_ESCAPE, 0x05); /* syscall */
    stub.owned.end = emit_give_back(code, state);
    return stub;
}

static hp_stub emit_long_stub(hp_buffer *code, const hp_thread_state *state,
                              const hp_template *body, uint64_t arguments, uint64_t outcome) {
    const hp_registers *saved = &state->registers;
    const uint64_t constants[REPORT_WORDS] = {saved->eflags, saved->rbx, saved->rbp, saved->r12,
                                              saved->rsp};
    hp_stub stub = begin(code, state);
    stub.start.rbx = arguments;
    stub.start.r12 = outcome;
    hp_emit_template(code, NULL, &hp_template_block_signals, NULL, 0);
    hp_emit_template(code, NULL, body, NULL, 0);
    hp_emit_template(code, NULL, &hp_template_report, constants, REPORT_WORDS);
    stub.owned.end = emit_give_back(code, state);
    return stub;
}

size_t hp_writer_stub_size(size_t steps) {
    return hp_syscall_stub_size() + hp_template_block_signals.size + hp_template_writer.size +
           hp_template_report.size + (REPORT_WORDS + (steps + 1) * STEP_WORDS) * sizeof(uint64_t);
}

hp_stub hp_emit_writer_stub(hp_buffer *code, const hp_thread_state *state, const hp_step *steps,
                            size_t count, uint64_t outcome) {
    hp_put_integer(code, HP_STUB_MARK, 8);
    uint64_t table = hp_here(code);
    for (const hp_step *step = steps; step < steps + count; step++) {
        hp_put_integer(code, step->kind, 8);
        if (step->kind == HP_STEP_STORE) {
            hp_put(code, &step->store, sizeof step->store);
        } else {
            hp_put_integer(code, (uint64_t)step->call.number, 8);
            hp_put(code, step->call.arguments, 3 * sizeof(uint64_t));
        }
    }
    hp_put_integer(code, 0, 8);
    hp_stub stub = emit_long_stub(code, state, &hp_template_writer, table, outcome);
    stub.start.r9 = hp_has_protection_keys();
    return stub;
}

hp_stub hp_emit_call_stub(hp_buffer *code, const hp_thread_state *state, const hp_call *call,
                          uint64_t outcome) {
    hp_put_integer(code, HP_STUB_MARK, 8);
    hp_save_area area = hp_save_area_for_everything();
    uint64_t arguments = hp_put(code, call, offsetof(hp_call, is_resolver));
    hp_put(code, &area, sizeof area);
    return emit_long_stub(code, state, &hp_template_call, arguments, outcome);
}
