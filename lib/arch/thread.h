/* A stopped thread's registers, and the stubs that a borrowed thread runs.
 *
 * Every stub ends by restoring the thread's signal mask and registers by itself, and touches no
 * stack of the target's. So the tracer may die at any instruction. */
#pragma once

#include "arch/sequence.h"

/* Registers and frames. */

uint64_t hp_pc(const hp_registers *registers);
uint64_t hp_sp(const hp_registers *registers);
/* 0 if the thread has no thread-local storage yet. */
uint64_t hp_thread_pointer(const hp_registers *registers);
/* The address of `size` bytes on the thread's stack that the stopped code does not use. */
uint64_t hp_below_stack(const hp_registers *registers, size_t size);
/* The address of two words, the bounds of the running goroutine's stack. Outside Go code it is an
 * arbitrary number. */
uint64_t hp_goroutine_stack_bounds(const hp_registers *registers);
bool hp_dwarf_register(const hp_registers *registers, int number, uint64_t *value);

/* What a stack walk carries from one frame to its caller's. */
typedef struct {
    uint64_t pc, sp, frame_pointer;
    uint64_t link; /* a return address that is still in a register, or 0 */
} hp_frame_registers;

hp_frame_registers hp_first_frame(const hp_registers *registers);
/* The value of the DWARF register that a frame's address is counted from. False if a walk does not
 * carry that register. */
bool hp_frame_base(const hp_frame_registers *frame, int dwarf_register, uint64_t *value);

/* Whether these stack words begin a signal frame of the kernel's. That takes HP_SIGNAL_FRAME_WORDS.
 */
bool hp_is_signal_frame(const uint64_t *words, size_t count, hp_frame_registers *interrupted);
/* Whether these HP_SIGNAL_RETURN_SIZE bytes are the code that a signal handler returns to. */
bool hp_is_signal_return(const uint8_t *code);

/* `status` is the text of /proc/PID/status. */
bool hp_status_shows_shadow_stack(const char *status);

/* Protection that /proc/PID/maps does not show, and that an mprotect would take away. `flags` are a
 * mapping's VmFlags in smaps. */
bool hp_may_hide_protection(void);
int hp_hidden_protection(const char *flags);

/* System calls. */

typedef struct {
    long number;
    uint64_t arguments[6];
} hp_syscall;

/* The system call that the thread is in or has just left, or -1. */
long hp_syscall_number(const hp_registers *registers);
hp_syscall hp_current_syscall(const hp_registers *registers);
int64_t hp_syscall_result(const hp_registers *registers);
/* Sets the number and arguments for the system-call instruction that the thread will run next. */
void hp_load_syscall(hp_registers *registers, const hp_syscall *call);
/* At a syscall-entry stop: has the kernel make this call instead, with the same arguments. */
void hp_replace_syscall(hp_registers *registers, long number);

/* What becomes of a thread's system call when the thread is released. */
typedef enum {
    HP_SYSCALL_NONE,
    HP_SYSCALL_RETURNS,
    HP_SYSCALL_GIVES_EINTR,
    HP_SYSCALL_RESTARTS, /* with the same arguments */
    HP_SYSCALL_RESUMES,  /* through restart_syscall, from the kernel's restart block */
} hp_syscall_fate;

/* The kernel's own results for an interrupted call. A tracer sees them; the program never does. */
enum {
    HP_ERESTARTSYS = 512,
    HP_ERESTARTNOHAND = 514,
    HP_ERESTART_RESTARTBLOCK = 516
};

hp_syscall_fate hp_fate_of_result(int64_t result);
hp_syscall_fate hp_fate_of_syscall(const hp_registers *registers);

static inline bool hp_is_interrupted(const hp_registers *registers) {
    hp_syscall_fate fate = hp_fate_of_syscall(registers);
    return fate == HP_SYSCALL_RESTARTS || fate == HP_SYSCALL_RESUMES;
}

/* The address at which the thread goes on. If its call is made again, that is the call itself. */
uint64_t hp_resume_pc(const hp_registers *registers);
/* Has the kernel make the interrupted call again as `number`, unless a signal handler runs first.
 */
void hp_restart_syscall(hp_registers *registers, long number);
/* Makes the interrupted call return `result`. */
void hp_finish_syscall(hp_registers *registers, int64_t result);
/* The number that the code sets for the system call that it ends with, or -1 if the bytes do not
 * show it. */
long hp_syscall_number_in_code(const uint8_t bytes[HP_SYSCALL_LEAD_IN]);

typedef enum {
    HP_NO_WAIT,
    HP_WAITS_FOR_INPUT, /* read and its kin */
    HP_WAITS_FOR_EVENT, /* poll, accept, recv, pause, wait and their kin */
    HP_WAITS_FOR_TIME,
    HP_WAITS_FOR_FUTEX,
    HP_WAIT_RESUMED, /* restart_syscall: a timed wait that an earlier stop interrupted */
} hp_wait_kind;

hp_wait_kind hp_wait_kind_of(long number);
/* Whether EINTR from this call means that it had no effect, so that it can be made again. */
bool hp_syscall_can_repeat(long number);
/* Whether a stop can make this call return early with a part of its data. */
bool hp_syscall_moves_data(long number);
/* Whether this call waits for a vfork child, if it sleeps at all. */
bool hp_syscall_creates_task(long number);

/* Stubs. */

/* Whether the thread's protection keys let it read and write ordinary memory, as a stub must. The
 * answer is in the first `size` bytes of a ptrace register set; `size` is 0 on a processor without
 * such keys. */
typedef struct {
    unsigned type;
    size_t size;
} hp_register_note;

hp_register_note hp_protection_key_note(void);
bool hp_keys_allow_stubs(const uint8_t *note, size_t size);

/* Further register sets, which may show something that a stub would destroy. The list ends with an
 * empty one. A kernel without the feature has no such set. */
const hp_register_note *hp_fragile_notes(void);

typedef struct {
    const char *obstacle; /* or NULL */
    bool is_lasting;
} hp_fragility;

hp_fragility hp_fragility_of(const hp_registers *registers, unsigned type, const uint8_t *note);

typedef struct {
    bool (*read)(const void *context, uint64_t address, void *bytes, size_t size);
    const void *context;
} hp_code_reader;

/* Notes in `registers` how a stub can give the thread back. False if there is no way from here. */
bool hp_find_way_back(hp_registers *registers, hp_code_reader reader);

typedef struct {
    hp_registers registers;
    uint64_t signal_mask;
} hp_thread_state;

typedef struct {
    hp_registers start;
    hp_range owned; /* while the thread is in here, the tracer may still restore it from outside */
    uint64_t spare_call; /* with HP_KERNEL_REWINDS: a bare system call, after which the stub ends */
} hp_stub;

/* Every stub begins with this word, so that one left by a dead tracer can be recognised. */
#define HP_STUB_MARK UINT64_C(0x2162757473207068)

/* The short stub makes one system call, which hp_load_syscall sets in its `start`. */
size_t hp_syscall_stub_size(void);
hp_stub hp_emit_syscall_stub(hp_buffer *code, const hp_thread_state *state);

/* The long stubs, the writer and the call, store their result here. Then they sleep for a moment,
 * so that the tracer can stop them. */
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
 * store that found other bytes. Protection keys do not hinder the stores. */
hp_stub hp_emit_writer_stub(hp_buffer *code, const hp_thread_state *state, const hp_step *steps,
                            size_t count, uint64_t outcome);

typedef struct {
    uint64_t function;
    uint64_t arguments[2];
    uint64_t stack_top;
    uint64_t errno_location;   /* the address of __errno_location, to preserve errno; or 0 */
    uint64_t set_cancel_state; /* that of pthread_setcancelstate, to hold cancellation off; or 0 */
    uint64_t is_resolver;      /* of an IFUNC, which gets what the dynamic linker would pass it */
} hp_call;

hp_stub hp_emit_call_stub(hp_buffer *code, const hp_thread_state *state, const hp_call *call,
                          uint64_t outcome);
