/* The system call of a stopped thread. */
#include "arch/aarch64/syscalls.h"

#include "arch/aarch64/classify.h"
#include "arch/rewinding.h"

#include <errno.h>
#include <linux/futex.h>
#include <time.h>

enum {
    X7 = 7 /* at a system call's entry or exit, the kernel shows in it which of the two this is */
};

long hp_syscall_number(const hp_registers *registers) {
    return registers->call.number;
}

hp_syscall hp_current_syscall(const hp_registers *registers) {
    const uint64_t *x = registers->x;
    return (hp_syscall){registers->call.number,
                        {registers->call.first_argument, x[1], x[2], x[3], x[4], x[5]}};
}

int64_t hp_syscall_result(const hp_registers *registers) {
    return registers->call.result;
}

void hp_load_syscall(hp_registers *registers, const hp_syscall *call) {
    registers->x[X8] = (uint64_t)call->number;
    for (size_t i = 0; i < HP_COUNT(call->arguments); i++)
        registers->x[i] = call->arguments[i];
}

void hp_replace_syscall(hp_registers *registers, long number) {
    registers->call.number = number;
}

/* The calls that keep the end of their wait in the kernel's restart block. */
static bool has_restart_block(const hp_registers *registers) {
    const uint64_t *x = registers->x;
    unsigned operation = (unsigned)x[X1] & (unsigned)FUTEX_CMD_MASK;
    switch (registers->call.number) {
    case A64_CLOCK_NANOSLEEP:
        return !(x[X1] & TIMER_ABSTIME);
    case A64_FUTEX:
        return x[X3] && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
    default:
        return registers->call.number == A64_NANOSLEEP ||
               registers->call.number == A64_RESTART_SYSCALL;
    }
}

hp_syscall_fate hp_fate_of_syscall(const hp_registers *registers) {
    if (registers->call.number < 0)
        return HP_SYSCALL_NONE;
    if (hp_is_guessed_restart(registers))
        return has_restart_block(registers) ? HP_SYSCALL_RESUMES : HP_SYSCALL_RESTARTS;
    return hp_fate_of_result(registers->call.result);
}

static bool steps_back(const hp_registers *registers) {
    hp_syscall_fate fate = hp_fate_of_syscall(registers);
    return fate == HP_SYSCALL_RESTARTS || fate == HP_SYSCALL_RESUMES;
}

uint64_t hp_resume_pc(const hp_registers *registers) {
    return registers->pc - (steps_back(registers) && !registers->call.is_rewound ? WORD_SIZE : 0);
}

void hp_finish_syscall(hp_registers *registers, int64_t result) {
    registers->pc += registers->call.is_rewound ? WORD_SIZE : 0;
    registers->call.is_rewound = false;
    registers->call.result = result;
    registers->x[X0] = (uint64_t)result;
}

void hp_restart_syscall(hp_registers *registers, long number) {
    hp_finish_syscall(registers, -HP_ERESTARTNOHAND);
    registers->call.number = number;
    registers->x[X8] = (uint64_t)number;
}

long hp_syscall_number_in_code(const uint8_t bytes[HP_SYSCALL_LEAD_IN]) {
    size_t at = HP_SYSCALL_LEAD_IN - WORD_SIZE;
    if (word_at(bytes + at) != SVC)
        return -1;
    while (at > 0) {
        a64_facts facts = a64_classify(word_at(bytes + (at -= WORD_SIZE)));
        if (facts.general.writes >> X8 & 1)
            return facts.form == FORM_MOVE ? (long)facts.value : -1;
        if (facts.flow != HP_FLOW_NEXT)
            break;
    }
    return -1;
}

/* arch/rewinding.h */

hp_register_note hp_thread_pointer_note(void) {
    return (hp_register_note){NT_ARM_TLS, sizeof(uint64_t)};
}

hp_register_note hp_syscall_number_note(void) {
    return (hp_register_note){NT_ARM_SYSTEM_CALL, sizeof(int)};
}

void hp_note_thread_pointer(hp_registers *registers, uint64_t pointer) {
    registers->thread_pointer = pointer;
}

bool hp_note_syscall_stop(hp_registers *registers, const hp_registers *before, long number) {
    bool is_entry = registers->x[X7] == 0;
    registers->x[X7] = before->x[X7];
    registers->call.number = number;
    registers->call.first_argument = is_entry ? registers->x[X0] : before->call.first_argument;
    registers->call.result = is_entry ? -ENOSYS : (int64_t)registers->x[X0];
    registers->call.is_rewound = false;
    return is_entry;
}

bool hp_is_syscall_instruction(const uint8_t bytes[HP_SYSCALL_SIZE]) {
    return word_at(bytes) == SVC;
}

void hp_note_syscall(hp_registers *registers, hp_syscall_position position) {
    bool is_rewound = position == HP_BEFORE_SYSCALL;
    registers->call.number =
        position == HP_NOT_AT_SYSCALL || (int)registers->x[X8] < 0 ? -1 : (int)registers->x[X8];
    registers->call.first_argument = is_rewound ? registers->x[X0] : 0;
    registers->call.result = is_rewound ? 0 : (int64_t)registers->x[X0];
    registers->call.is_rewound = is_rewound && registers->call.number >= 0;
}

void hp_note_first_argument(hp_registers *registers, uint64_t argument) {
    registers->call.first_argument = argument;
}

void hp_note_exit_seen(hp_registers *registers, const hp_registers *at_exit) {
    registers->call = at_exit->call;
    registers->call.is_rewound = steps_back(at_exit);
}

bool hp_is_guessed_restart(const hp_registers *registers) {
    return registers->call.is_rewound && !registers->call.result;
}

void hp_rewind_syscall(hp_registers *registers) {
    if (hp_syscall_result(registers) == -HP_ERESTART_RESTARTBLOCK)
        registers->x[X8] = A64_RESTART_SYSCALL;
    registers->pc -= registers->call.is_rewound ? 0 : WORD_SIZE;
    registers->x[X0] = registers->call.first_argument;
    registers->call.is_rewound = true;
}

void hp_undo_resumption(hp_registers *registers, long number) {
    registers->call.number = number;
    registers->x[X8] = (uint64_t)number;
}

bool hp_looks_interrupted(const hp_registers *registers) {
    hp_syscall_fate fate = hp_fate_of_result((int64_t)registers->x[X0]);
    return fate == HP_SYSCALL_RESTARTS || fate == HP_SYSCALL_RESUMES;
}
