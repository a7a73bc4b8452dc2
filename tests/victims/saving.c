/* Runs the call stub and the transparent-call pad on itself, so that they can be tried on an
 * emulated processor, where there is no ptrace. It exits 0 if both preserve the vector registers.
 */
#include "arch/pads.h"
#include "arch/thread.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum {
    TRAP_SIZE = 2,
    STACK_SIZE = 1 << 16
};

static int calls;
static void (*emit)(greg_t *registers, hp_buffer *code);

static void clobber(void) {
    __asm__ volatile("pxor %%xmm3, %%xmm3; pxor %%xmm15, %%xmm15" ::: "xmm3", "xmm15");
    calls++;
}

static void emit_pad(greg_t *registers, hp_buffer *code) {
    hp_pads pads = {code, &(hp_buffer){.arena = code->arena}};
    registers[REG_RIP] = (greg_t)hp_emit_transparent_call(&pads, (uintptr_t)clobber,
                                                          (uint64_t)registers[REG_RIP] + TRAP_SIZE);
}

static void emit_stub(greg_t *registers, hp_buffer *code) {
    static char stack[STACK_SIZE];
    static hp_outcome outcome;
    hp_thread_state state = {{.rip = (uint64_t)registers[REG_RIP] + TRAP_SIZE,
                              .rsp = (uint64_t)registers[REG_RSP],
                              .rbp = (uint64_t)registers[REG_RBP],
                              .eflags = (uint64_t)registers[REG_EFL],
                              .orig_rax = UINT64_MAX}};
    hp_call call = {(uintptr_t)clobber, .stack_top = (uintptr_t)stack + sizeof stack};
    hp_stub stub = hp_emit_call_stub(code, &state, &call, (uintptr_t)&outcome);
    registers[REG_RIP] = (greg_t)stub.start.rip;
    registers[REG_RBX] = (greg_t)stub.start.rbx;
    registers[REG_R12] = (greg_t)stub.start.r12;
}

/* Does what a tracer would do to a stopped thread. QEMU 7 misaligns a handler's stack. */
__attribute__((force_align_arg_pointer)) static void divert(int signal, siginfo_t *info,
                                                            void *context) {
    HP_SCRATCH(arena);
    void *memory = mmap(NULL, hp_page_size(), PROT_READ | PROT_WRITE | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    hp_buffer code = {.arena = &arena, .address = (uintptr_t)memory};
    emit(((ucontext_t *)context)->uc_mcontext.gregs, &code);
    memcpy(memory, code.bytes, code.size);
}

static bool preserves_vectors(void (*how)(greg_t *, hp_buffer *)) {
    static uint64_t values[2];
    emit = how;
    sigaction(SIGILL,
              &(struct sigaction){.sa_sigaction = divert, .sa_flags = SA_SIGINFO | SA_RESETHAND},
              NULL);
    __asm__ volatile("pcmpeqd %%xmm3, %%xmm3; pcmpeqd %%xmm15, %%xmm15; ud2;"
                     "movq %%xmm3, %0; movq %%xmm15, %1"
                     : "=m"(values[0]), "=m"(values[1])
                     :
                     : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12",
                       "xmm3", "xmm15", "memory");
    return values[0] == UINT64_MAX && values[1] == UINT64_MAX;
}

int main(void) {
    return preserves_vectors(emit_pad) && preserves_vectors(emit_stub) && calls == 2 ? 0 : 1;
}
