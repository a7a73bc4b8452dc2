/* A stopped thread's registers, and the stubs that a borrowed thread runs.
 *
 * Every stub ends by restoring the thread's signal mask and registers by itself and touches no
 * stack of the target's, so the tracer may die at any instruction. */
#pragma once

#include "arch/sequence.h"

uint64_t hp_pc(const hp_registers *registers);
uint64_t hp_sp(const hp_registers *registers);
/* Room for so many bytes on its stack that the stopped thread does not use. */
uint64_t hp_below_stack(const hp_registers *registers, size_t size);
/* In Go code, the address of the goroutine, which begins with the bounds of its stack. */
uint64_t hp_goroutine(const hp_registers *registers);
/* The system call that the thread is in or has just left, or -1. */
long hp_syscall_number(const hp_registers *registers);
int64_t hp_syscall_result(const hp_registers *registers);
void hp_set_syscall_result(hp_registers *registers, int64_t result);
/* Where the thread goes on: before its system call, if the kernel is going to restart that. */
uint64_t hp_resume_pc(const hp_registers *registers);
bool hp_dwarf_register(const hp_registers *registers, int number, uint64_t *value);
/* Whether a call that a stop ended with EINTR had no effect, and so can be made again. */
bool hp_syscall_can_repeat(long number);

/* Kernel-internal results of an interrupted call. */
#define HP_RESTART_UNLESS_HANDLED (-514)
#define HP_RESTART_BLOCK (-516)

/* Whether these stack words are the kernel's signal frame; if so, where it interrupted the thread.
 */
#define HP_SIGNAL_FRAME_WORDS 24U
bool hp_is_signal_frame(const uint64_t *words, size_t count, uint64_t *pc, uint64_t *sp);

typedef struct {
    long number;
    uint64_t arguments[6];
} hp_syscall;

typedef struct {
    hp_registers registers;
    uint64_t signal_mask;
} hp_thread_state;

typedef struct {
    hp_registers start;
    hp_range owned; /* where the tracer may still take the thread back */
} hp_stub;

/* Every stub begins with this word, so that one left by a dead tracer is known. */
#define HP_STUB_MARK UINT64_C(0x2162757473207068)

size_t hp_syscall_stub_size(void);
hp_stub hp_emit_syscall_stub(hp_buffer *code, const hp_thread_state *state);
void hp_load_syscall(hp_registers *registers, const hp_syscall *call);

/* The longer stubs run untraced. They report here, then sleep a moment for the tracer to come. */
typedef struct {
    uint64_t done;
    int64_t result;
} hp_outcome;

/* One step of the writer: a store, or a system call of three arguments. */
typedef struct {
    enum {
        HP_STEP_STORE = 1,
        HP_STEP_SYSCALL,
        HP_STEP_CLEANUP
    } kind;
    hp_store store;
    hp_syscall call;
} hp_step;

size_t hp_writer_stub_size(size_t steps);
/* After a failed step only the clean-up steps run. The result is 0, a negative errno, or 1 for a
 * store that found other bytes. */
hp_stub hp_emit_writer_stub(hp_buffer *code, const hp_thread_state *state, const hp_step *steps,
                            size_t count, uint64_t outcome);

typedef struct {
    uint64_t function;
    uint64_t arguments[2];
    uint64_t stack_top;
    uint64_t errno_location; /* the function of that name, or 0 */
} hp_call;

hp_stub hp_emit_call_stub(hp_buffer *code, const hp_thread_state *state, const hp_call *call,
                          uint64_t outcome);
