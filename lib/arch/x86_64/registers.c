#include "arch/thread.h"

#include <sys/syscall.h>
#include <sys/ucontext.h>

uint64_t hp_pc(const hp_registers *registers) {
    return registers->rip;
}

uint64_t hp_sp(const hp_registers *registers) {
    return registers->rsp;
}

uint64_t hp_below_stack(const hp_registers *registers, size_t size) {
    const uint64_t red_zone = 128;
    return hp_align_down(registers->rsp - red_zone - size, HP_STACK_ALIGNMENT);
}

uint64_t hp_goroutine(const hp_registers *registers) {
    return registers->r14;
}

long hp_syscall_number(const hp_registers *registers) {
    return (int)registers->orig_rax < 0 ? -1 : (long)registers->orig_rax;
}

int64_t hp_syscall_result(const hp_registers *registers) {
    return (int64_t)registers->rax;
}

void hp_set_syscall_result(hp_registers *registers, int64_t result) {
    registers->rax = (uint64_t)result;
}

uint64_t hp_resume_pc(const hp_registers *registers) {
    int64_t result = hp_syscall_result(registers);
    bool restarts =
        (result <= -512 && result >= HP_RESTART_UNLESS_HANDLED) || result == HP_RESTART_BLOCK;
    return hp_syscall_number(registers) >= 0 && restarts ? registers->rip - 2 : registers->rip;
}

bool hp_dwarf_register(const hp_registers *registers, int number, uint64_t *value) {
    const uint64_t values[] = {
        registers->rax, registers->rdx, registers->rcx, registers->rbx, registers->rsi,
        registers->rdi, registers->rbp, registers->rsp, registers->r8,  registers->r9,
        registers->r10, registers->r11, registers->r12, registers->r13, registers->r14,
        registers->r15, registers->rip,
    };
    if (number < 0 || (size_t)number >= HP_COUNT(values))
        return false;
    *value = values[number];
    return true;
}

bool hp_syscall_can_repeat(long number) {
    static const long repeatable[] = {
        SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait,
        SYS_semop,      SYS_semtimedop,  SYS_io_getevents, SYS_io_uring_enter,
        SYS_read,       SYS_readv,       SYS_write,        SYS_writev,
        SYS_recvfrom,   SYS_recvmsg,     SYS_recvmmsg,     SYS_sendto,
        SYS_sendmsg,    SYS_sendmmsg,    SYS_accept,       SYS_accept4,
        SYS_connect,    SYS_sendfile,    SYS_splice,
    };
    for (size_t i = 0; i < HP_COUNT(repeatable); i++)
        if (repeatable[i] == number)
            return true;
    return false;
}

bool hp_is_signal_frame(const uint64_t *words, size_t count, uint64_t *pc, uint64_t *sp) {
    /* A ucontext: flags, no link, the alternate stack's three words, then the registers. */
    const size_t registers = 5;
    const uint64_t user_code_segment = 0x33;
    if (count < HP_SIGNAL_FRAME_WORDS || words[0] > 7 || words[1] != 0 ||
        (words[registers + REG_CSGSFS] & 0xffff) != user_code_segment)
        return false;
    *pc = words[registers + REG_RIP];
    *sp = words[registers + REG_RSP];
    return true;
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
