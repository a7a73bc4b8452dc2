/* The stubs of a borrowed thread. Each begins with its constants. */
#include "arch/aarch64/saving.h"
#include "arch/aarch64/syscalls.h"
#include "arch/rewinding.h"

#include <pthread.h>
#include <signal.h>
#include <sys/auxv.h>

#define REPORT_NS 250000000U

enum {
    /* What the long stubs keep across their calls. */
    ARGUMENTS = 19,
    OUTCOME,
    RESULT,
    ERRNO_AT,
    ERRNO_VALUE,
    OLD_OVERLAYS,

    STEP_SIZE = 40,
    STEP_STORE_32 = HP_STEP_CLEANUP + 1,
    MASK_SIZE = 8,
    /* The short stub changes x0 to x5 and x8. */
    SYSCALL_REGISTERS = 0x13f,
    ALL_REGISTERS = 0x7fffffff,
};

/* Where a stub finds what it gives back. */
typedef struct {
    hp_registers registers;
    uint32_t saved;
    uint64_t mask, values, sp, flags, pc;
} constants;

/* The kernel restarts an interrupted call only on the way out of that call. The stub has made
 * others since, so it has to set up the restart itself. */
static constants emit_constants(hp_buffer *code, const hp_thread_state *state, uint32_t saved) {
    constants made = {state->registers, .saved = saved};
    if (hp_is_interrupted(&made.registers))
        hp_rewind_syscall(&made.registers);
    hp_put_integer(code, HP_STUB_MARK, 8);
    made.mask = hp_put_integer(code, state->signal_mask, 8);
    made.pc = hp_put_integer(code, made.registers.pc, 8);
    made.values = hp_here(code);
    for (unsigned reg = 0; reg < SP; reg++)
        if (saved >> reg & 1)
            hp_put_integer(code, made.registers.x[reg], 8);
    if (saved == ALL_REGISTERS) {
        made.sp = hp_put_integer(code, made.registers.sp, 8);
        made.flags = hp_put_integer(code, made.registers.pstate & 0xf0000000, 8);
    }
    return made;
}

static void emit_loads(hp_buffer *code, const constants *from, uint32_t wanted) {
    uint64_t at = from->values;
    for (unsigned reg = 0; reg < SP; reg++) {
        if (wanted >> reg & 1)
            a64_put_aimed(code, ldr_literal(reg), at);
        at += from->saved >> reg & 1 ? sizeof(uint64_t) : 0;
    }
}

static void emit_set_mask(hp_buffer *code, uint64_t mask) {
    a64_put_aimed(code, adr(X1), mask);
    PUT(code, movz(X0, SIG_SETMASK), movz(X2, 0), movz(X3, MASK_SIZE), movz(X8, A64_RT_SIGPROCMASK),
        SVC);
}

/* A bare system call, and then the thread is restored. No instruction here changes the flags, and
 * the thread is on its own stack, so a signal may arrive as soon as the mask is restored. */
static void emit_give_back(hp_buffer *code, const constants *from, hp_stub *stub) {
    a64 direct = b();
    stub->spare_call = PUT(code, SVC);
    emit_set_mask(code, from->mask);
    stub->owned.end = hp_here(code);
    emit_loads(code, from, SYSCALL_REGISTERS);
    if (a64_aim(&direct, hp_here(code), from->registers.pc))
        PUT(code, direct);
    else
        a64_put_aimed(code, ldr_literal(from->registers.spare), from->pc);
    PUT(code, ret(from->registers.spare));
}

hp_registers hp_registers_in_stub(const hp_registers *saved, uint64_t address) {
    /* After an indirect branch these bits demand a landing pad, and the vDSO is protected. */
    const uint64_t branch_type = UINT64_C(3) << 10;
    hp_registers start = *saved;
    start.pc = address;
    start.pstate &= ~branch_type;
    start.x[X0] = 0;
    hp_note_syscall(&start, HP_NOT_AT_SYSCALL);
    return start;
}

static hp_stub begin(const hp_buffer *code, const hp_thread_state *state) {
    return (hp_stub){.start = hp_registers_in_stub(&state->registers, hp_here(code)),
                     .owned.start = hp_here(code)};
}

hp_stub hp_emit_syscall_stub(hp_buffer *code, const hp_thread_state *state) {
    constants from = emit_constants(code, state, SYSCALL_REGISTERS);
    hp_stub stub = begin(code, state);
    emit_give_back(code, &from, &stub);
    return stub;
}

size_t hp_syscall_stub_size(void) {
    HP_SCRATCH(scratch);
    hp_buffer code = {.arena = &scratch};
    hp_emit_syscall_stub(&code, &(hp_thread_state){.registers.call.number = -1});
    return hp_align_up(hp_max(code.size, 1), 8);
}

typedef void body_emitter(hp_buffer *code);

/* It blocks signals itself, in case the tracer died before it had. At the end it stores its result
 * and sleeps for the tracer to stop the thread. That is a sigtimedwait, because nanosleep would
 * erase the restart block of the thread's own call. The table of arguments comes behind the code,
 * since it may be longer than a literal load's reach. */
static hp_stub emit_long_stub(hp_buffer *code, const hp_thread_state *state, body_emitter *body,
                              uint64_t outcome) {
    constants from = emit_constants(code, state, ALL_REGISTERS);
    uint64_t all_signals = hp_put_integer(code, UINT64_MAX, 8);
    uint64_t nap = hp_put_integer(code, 0, 8); /* also the empty set of signals */
    hp_put_integer(code, REPORT_NS, 8);
    hp_stub stub = begin(code, state);
    emit_set_mask(code, all_signals);
    body(code);
    PUT(code, str(RESULT, OUTCOME, offsetof(hp_outcome, result)), DMB_ISH, movz(X0, 1),
        str(X0, OUTCOME, offsetof(hp_outcome, done)));
    a64_put_aimed(code, adr(X0), nap);
    PUT(code, movz(X1, 0), mov(X2, X0), movz(X3, MASK_SIZE), movz(X8, A64_RT_SIGTIMEDWAIT), SVC);
    a64_put_aimed(code, ldr_literal(X0), from.sp);
    a64_put_aimed(code, ldr_literal(X1), from.flags);
    PUT(code, add_imm(SP, X0, 0), msr(NZCV, X1));
    emit_loads(code, &from, ALL_REGISTERS & ~SYSCALL_REGISTERS);
    a64_put_aimed(code, b(), hp_here(code) + 2 * (uint64_t)WORD_SIZE);
    emit_give_back(code, &from, &stub);
    hp_pad_to(code, sizeof(uint64_t));
    stub.start.x[ARGUMENTS] = hp_here(code);
    stub.start.x[OUTCOME] = outcome;
    return stub;
}

/* The step is in x0 to x3: word, mask, before and after. The store is then made visible to
 * instruction fetches. The membarrier that follows has every core fetch anew. */
static void emit_store(hp_buffer *code, unsigned scale, uint64_t next_step) {
    const a64 clean_data_cache = 0xd50b7b20;             /* dc cvau, x0 */
    const a64 invalidate_instruction_cache = 0xd50b7520; /* ic ivau, x0 */
    uint64_t retry = PUT(code, ldaxr(scale, IP0, X0), and_reg(IP1, IP0, X1), cmp(IP1, X2));
    a64_forward differs = a64_put_forward(code, b_if(NE));
    PUT(code, eor_reg(IP0, IP0, IP1), orr_reg(IP0, IP0, X3), stlxr(scale, IP1, IP0, X0));
    a64_put_aimed(code, cbnz(IP1), retry);
    PUT(code, clean_data_cache, DSB_ISH, invalidate_instruction_cache, DSB_ISH, ISB);
    a64_put_aimed(code, b(), next_step);
    a64_arrive(code, differs);
    PUT(code, movz(RESULT, 1));
    a64_put_aimed(code, b(), next_step);
}

/* Runs the steps, five words each, up to one of kind 0. The first failure stays in the result. */
static void emit_writer(hp_buffer *code) {
    const a64 every_key_open = 0xb200ebe0; /* mov x0, #0x7777777777777777 */
    if (a64_has_permission_overlays())
        PUT(code, mrs(OLD_OVERLAYS, POR_EL0), every_key_open, msr(POR_EL0, X0), ISB);
    PUT(code, movz(RESULT, 0));
    uint64_t next_step = PUT(code, ldr(IP0, ARGUMENTS, 0));
    a64_forward done = a64_put_forward(code, cbz(IP0));
    PUT(code, ldp(X0, X1, ARGUMENTS, 8), ldp(X2, X3, ARGUMENTS, 24),
        add_imm(ARGUMENTS, ARGUMENTS, STEP_SIZE), cmp_imm(IP0, HP_STEP_CLEANUP));
    a64_forward cleans_up = a64_put_forward(code, b_if(EQ));
    a64_put_aimed(code, cbnz(RESULT), next_step);
    PUT(code, cmp_imm(IP0, HP_STEP_SYSCALL));
    a64_forward calls = a64_put_forward(code, b_if(EQ));
    a64_forward is_wide = a64_put_forward(code, b_if(LO));
    emit_store(code, 2, next_step);
    a64_arrive(code, is_wide);
    emit_store(code, 3, next_step);
    a64_arrive(code, cleans_up);
    a64_arrive(code, calls);
    PUT(code, mov(X8, X0), mov(X0, X1), mov(X1, X2), mov(X2, X3), SVC, cmp_imm(RESULT, 0),
        csel(RESULT, X0, RESULT, EQ));
    a64_put_aimed(code, b(), next_step);
    a64_arrive(code, done);
    if (a64_has_permission_overlays())
        PUT(code, msr(POR_EL0, OLD_OVERLAYS), ISB);
}

/* An instruction is stored alone, so that its neighbour is not written too. */
static void put_store(hp_buffer *code, hp_store store) {
    unsigned shift = store.mask & UINT32_MAX ? 0 : 32;
    bool is_half = store.mask >> shift <= UINT32_MAX;
    const uint64_t step[] = {is_half ? STEP_STORE_32 : HP_STEP_STORE, store.word + shift / 8,
                             store.mask >> shift, store.before >> shift, store.after >> shift};
    hp_put(code, step, sizeof step);
}

hp_stub hp_emit_writer_stub(hp_buffer *code, const hp_thread_state *state, const hp_step *steps,
                            size_t count, uint64_t outcome) {
    hp_stub stub = emit_long_stub(code, state, emit_writer, outcome);
    for (size_t i = 0; i < count; i++) {
        if (steps[i].kind == HP_STEP_STORE) {
            put_store(code, steps[i].store);
            continue;
        }
        hp_put_integer(code, steps[i].kind, 8);
        hp_put_integer(code, (uint64_t)steps[i].call.number, 8);
        hp_put(code, steps[i].call.arguments, 3 * sizeof(uint64_t));
    }
    hp_put_integer(code, 0, 8);
    return stub;
}

size_t hp_writer_stub_size(size_t steps) {
    HP_SCRATCH(scratch);
    hp_buffer code = {.arena = &scratch};
    hp_emit_writer_stub(&code, &(hp_thread_state){.registers.call.number = -1}, NULL, 0, 0);
    return code.size + steps * STEP_SIZE;
}

/* Sets the state in x0, and leaves the old one at sp. */
static void emit_set_cancel_state(hp_buffer *code) {
    PUT(code, ldr(IP0, ARGUMENTS, offsetof(hp_call, set_cancel_state)));
    a64_forward lacks_it = a64_put_forward(code, cbz(IP0));
    PUT(code, add_imm(X1, SP, 0), blr(IP0));
    a64_arrive(code, lacks_it);
}

/* A function that only its own module calls may have no landing pad, and `ret` needs none. */
static void emit_call(hp_buffer *code) {
    const a64_saved saved = {.vectors = UINT32_MAX, .has_status = true};
    PUT(code, ldr(X0, ARGUMENTS, offsetof(hp_call, stack_top)), add_imm(SP, X0, 0), movz(FP, 0));
    a64_put_save(code, saved);
    PUT(code, sub_imm(SP, SP, 16), ldr(ERRNO_AT, ARGUMENTS, offsetof(hp_call, errno_location)));
    a64_forward lacks_errno = a64_put_forward(code, cbz(ERRNO_AT));
    PUT(code, blr(ERRNO_AT), mov(ERRNO_AT, X0), ldr_w(ERRNO_VALUE, X0));
    a64_arrive(code, lacks_errno);
    PUT(code, movz(X0, PTHREAD_CANCEL_DISABLE));
    emit_set_cancel_state(code);
    PUT(code, ldp(X0, X1, ARGUMENTS, offsetof(hp_call, arguments)),
        ldr(IP0, ARGUMENTS, offsetof(hp_call, function)));
    a64_forward returned = a64_put_forward(code, adr(LR));
    PUT(code, ret(IP0));
    a64_arrive(code, returned);
    PUT(code, mov(RESULT, X0), ldr_w(X0, SP));
    emit_set_cancel_state(code);
    lacks_errno = a64_put_forward(code, cbz(ERRNO_AT));
    PUT(code, str_w(ERRNO_VALUE, ERRNO_AT));
    a64_arrive(code, lacks_errno);
    PUT(code, add_imm(SP, SP, 16));
    a64_put_restore(code, saved);
}

hp_stub hp_emit_call_stub(hp_buffer *code, const hp_thread_state *state, const hp_call *call,
                          uint64_t outcome) {
    /* A resolver gets the processor's capabilities, and a flag that says it has these too. */
    const uint64_t capabilities[] = {3 * sizeof(uint64_t), getauxval(AT_HWCAP),
                                     getauxval(AT_HWCAP2)};
    const uint64_t has_second_argument = UINT64_C(1) << 62;
    hp_stub stub = emit_long_stub(code, state, emit_call, outcome);
    hp_call given = *call;
    if (call->is_resolver) {
        given.arguments[0] = capabilities[1] | has_second_argument;
        given.arguments[1] = hp_here(code) + sizeof given;
    }
    hp_put(code, &given, sizeof given);
    hp_put(code, capabilities, sizeof capabilities);
    return stub;
}
