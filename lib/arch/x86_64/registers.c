/* The registers and frames of a stopped thread. */
#include "arch/thread.h"

#include <string.h>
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

uint64_t hp_thread_pointer(const hp_registers *registers) {
    return registers->fs_base;
}

/* Go keeps the goroutine in r14, and a goroutine's struct begins with those bounds. */
uint64_t hp_goroutine_stack_bounds(const hp_registers *registers) {
    return registers->r14;
}

hp_frame_registers hp_first_frame(const hp_registers *registers) {
    return (hp_frame_registers){registers->rip, registers->rsp, registers->rbp, .link = 0};
}

bool hp_frame_base(const hp_frame_registers *frame, int dwarf_register, uint64_t *value) {
    *value = dwarf_register == HP_DWARF_STACK_POINTER ? frame->sp : frame->frame_pointer;
    return dwarf_register == HP_DWARF_STACK_POINTER || dwarf_register == HP_DWARF_FRAME_POINTER;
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

bool hp_is_signal_frame(const uint64_t *words, size_t count, hp_frame_registers *interrupted) {
    /* A ucontext: flags, no link, the alternate stack's three words, then the registers. */
    const size_t registers = 5;
    const uint64_t user_code_segment = 0x33;
    if (count < HP_SIGNAL_FRAME_WORDS || words[0] > 7 || words[1] != 0 ||
        (words[registers + REG_CSGSFS] & 0xffff) != user_code_segment)
        return false;
    words += registers;
    *interrupted = (hp_frame_registers){words[REG_RIP], words[REG_RSP], words[REG_RBP], .link = 0};
    return true;
}

bool hp_is_signal_return(const uint8_t *code) {
    (void)code;
    return false;
}

/* The stubs save all that they change, and jump back through memory. */
const hp_register_note *hp_fragile_notes(void) {
    static const hp_register_note none = {0, 0};
    return &none;
}

hp_fragility hp_fragility_of(const hp_registers *registers, unsigned type, const uint8_t *note) {
    (void)registers, (void)type, (void)note;
    return (hp_fragility){NULL, false};
}

bool hp_find_way_back(hp_registers *registers, hp_code_reader reader) {
    (void)registers, (void)reader;
    return true;
}

bool hp_status_shows_shadow_stack(const char *status) {
    return strstr(status, "\nx86_Thread_features:\tshstk") != NULL;
}

bool hp_may_hide_protection(void) {
    return false;
}

int hp_hidden_protection(const char *flags) {
    (void)flags;
    return 0;
}
