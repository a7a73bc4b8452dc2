/* The system call of a stopped thread. */
#include "arch/thread.h"

long hp_syscall_number(const hp_registers *registers) {
    return (int)registers->orig_rax < 0 ? -1 : (long)registers->orig_rax;
}

hp_syscall hp_current_syscall(const hp_registers *registers) {
    return (hp_syscall){hp_syscall_number(registers),
                        {registers->rdi, registers->rsi, registers->rdx, registers->r10,
                         registers->r8, registers->r9}};
}

int64_t hp_syscall_result(const hp_registers *registers) {
    return (int64_t)registers->rax;
}

void hp_load_syscall(hp_registers *registers, const hp_syscall *call) {
    registers->rax = (uint64_t)call->number;
    registers->rdi = call->arguments[0];
    registers->rsi = call->arguments[1];
    registers->rdx = call->arguments[2];
    registers->r10 = call->arguments[3];
    registers->r8 = call->arguments[4];
    registers->r9 = call->arguments[5];
}

void hp_replace_syscall(hp_registers *registers, long number) {
    registers->orig_rax = (uint64_t)number;
}

hp_syscall_fate hp_fate_of_syscall(const hp_registers *registers) {
    return hp_syscall_number(registers) < 0 ? HP_SYSCALL_NONE
                                            : hp_fate_of_result(hp_syscall_result(registers));
}

uint64_t hp_resume_pc(const hp_registers *registers) {
    return registers->rip - (hp_is_interrupted(registers) ? HP_SYSCALL_SIZE : 0);
}

void hp_restart_syscall(hp_registers *registers, long number) {
    registers->orig_rax = (uint64_t)number;
    registers->rax = (uint64_t)-HP_ERESTARTNOHAND;
}

void hp_finish_syscall(hp_registers *registers, int64_t result) {
    registers->rax = (uint64_t)result;
}

long hp_syscall_number_in_code(const uint8_t bytes[HP_SYSCALL_LEAD_IN]) {
    /* mov eax, NUMBER; syscall */
    return bytes[0] == 0xb8 && bytes[5] == 0x0f && bytes[6] == 0x05 ? (long)hp_load(bytes + 1, 4)
                                                                    : -1;
}
