/* For architectures with HP_KERNEL_REWINDS. Before their kernel stops a thread in a system call, it
 * moves the thread back to the call's instruction and forgets the call. trace/rewinding.c works the
 * call out again, and these keep what it finds in hp_registers. */
#pragma once

#include "arch/thread.h"

/* The ptrace register sets that hold these. */
hp_register_note hp_thread_pointer_note(void);
hp_register_note hp_syscall_number_note(void);
void hp_note_thread_pointer(hp_registers *registers, uint64_t pointer);

/* For a stop at a call's entry or exit; `before` is from the thread's previous stop. True at the
 * entry. */
bool hp_note_syscall_stop(hp_registers *registers, const hp_registers *before, long number);

typedef enum {
    HP_NOT_AT_SYSCALL,
    HP_BEFORE_SYSCALL,
    HP_BEHIND_SYSCALL
} hp_syscall_position;

bool hp_is_syscall_instruction(const uint8_t bytes[HP_SYSCALL_SIZE]);
/* For any other stop. Behind a call, its result has overwritten its first argument. */
void hp_note_syscall(hp_registers *registers, hp_syscall_position position);
void hp_note_first_argument(hp_registers *registers, uint64_t argument);
/* For the stop that directly follows the one at the call's exit. */
void hp_note_exit_seen(hp_registers *registers, const hp_registers *at_exit);
/* Whether the thread is before a call, and it is not known if or how that was interrupted. */
bool hp_is_guessed_restart(const hp_registers *registers);

/* Sets the thread to make its call again, as the kernel does when no signal handler runs. */
void hp_rewind_syscall(hp_registers *registers);
/* At the entry of restart_syscall: has the kernel make the original call instead. */
void hp_undo_resumption(hp_registers *registers, long number);
/* Whether the kernel would take these registers, at a call's exit, for a call to restart. */
bool hp_looks_interrupted(const hp_registers *registers);

/* Registers that run a stub's code at this address. */
hp_registers hp_registers_in_stub(const hp_registers *saved, uint64_t address);
