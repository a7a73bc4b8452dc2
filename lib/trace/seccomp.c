#include "trace/seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

typedef struct {
    uint32_t a, x, memory[BPF_MEMWORDS];
} machine;

static bool calculate(uint16_t code, uint32_t operand, uint32_t *a) {
    switch (BPF_OP(code)) {
    case BPF_ADD:
        *a += operand;
        return true;
    case BPF_SUB:
        *a -= operand;
        return true;
    case BPF_MUL:
        *a *= operand;
        return true;
    case BPF_DIV:
        *a = operand ? *a / operand : 0;
        return operand != 0;
    case BPF_AND:
        *a &= operand;
        return true;
    case BPF_OR:
        *a |= operand;
        return true;
    case BPF_XOR:
        *a ^= operand;
        return true;
    case BPF_LSH:
        *a <<= operand & 31;
        return true;
    case BPF_RSH:
        *a >>= operand & 31;
        return true;
    case BPF_NEG:
        *a = -*a;
        return true;
    default:
        return false;
    }
}

static uint32_t distance(const struct sock_filter *jump, uint32_t a, uint32_t operand) {
    uint16_t test = BPF_OP(jump->code);
    if (test == BPF_JA)
        return jump->k;
    bool taken = (test == BPF_JEQ && a == operand) || (test == BPF_JGT && a > operand) ||
                 (test == BPF_JGE && a >= operand) || (test == BPF_JSET && (a & operand));
    return taken ? jump->jt : jump->jf;
}

static bool load(const struct sock_filter *step, const machine *state,
                 const struct seccomp_data *call, uint32_t *value) {
    uint16_t mode = BPF_MODE(step->code);
    if (mode == BPF_ABS && step->k <= sizeof *call - sizeof *value)
        memcpy(value, (const char *)call + step->k, sizeof *value);
    else if (mode == BPF_MEM && step->k < BPF_MEMWORDS)
        *value = state->memory[step->k];
    else if (mode == BPF_IMM || mode == BPF_LEN)
        *value = mode == BPF_IMM ? step->k : sizeof *call;
    else
        return false;
    return true;
}

uint32_t hp_seccomp_evaluate(const struct sock_filter *program, size_t length,
                             const struct seccomp_data *call) {
    machine state = {0};
    bool valid = true;
    for (size_t at = 0; valid && at < length; at++) {
        const struct sock_filter *step = &program[at];
        uint16_t class = BPF_CLASS(step->code);
        uint32_t operand = BPF_SRC(step->code) == BPF_X ? state.x : step->k;
        if (class == BPF_RET)
            return BPF_RVAL(step->code) == BPF_A ? state.a : step->k;
        if (class == BPF_LD || class == BPF_LDX)
            valid = load(step, &state, call, class == BPF_LD ? &state.a : &state.x);
        else if (class == BPF_ST || class == BPF_STX)
            state.memory[step->k % BPF_MEMWORDS] = class == BPF_ST ? state.a : state.x;
        else if (class == BPF_ALU)
            valid = calculate(step->code, operand, &state.a);
        else if (class == BPF_JMP)
            at += distance(step, state.a, operand);
        else if (BPF_MISCOP(step->code) == BPF_TAX)
            state.x = state.a;
        else
            state.a = state.x;
    }
    return SECCOMP_RET_KILL_PROCESS;
}

static hp_error *unreadable(void) {
    return hp_refuse("it has a seccomp filter that hotpatchd cannot read (that takes CAP_SYS_ADMIN "
                     "and no filter of its own), and a forbidden system call could kill it; pass "
                     "--ignore-seccomp if the filter allows mmap, mprotect, membarrier, futex, "
                     "rt_sigprocmask, rt_sigtimedwait and restart_syscall");
}

hp_error *hp_seccomp_check_readable(const hp_process *process) {
    if (!process->has_seccomp || process->ignore_seccomp)
        return NULL;
    char *own = NULL;
    char *target = NULL;
    HP_TRY(hp_read_text(process->arena, AT_FDCWD, "/proc/self/status", &own, NULL));
    HP_TRY(hp_read_text(process->arena, process->directory, "status", &target, NULL));
    if (strtol(hp_status_field(target, "Seccomp"), NULL, 10) == SECCOMP_MODE_STRICT)
        return hp_refuse("it runs in strict seccomp mode, which forbids mapping memory");
    bool privileged = strtoull(hp_status_field(own, "CapEff"), NULL, 16) >> CAP_SYS_ADMIN & 1;
    return privileged && *hp_status_field(own, "Seccomp") == '0' ? NULL : unreadable();
}

static const char *call_name(long number) {
    static const struct {
        long number;
        const char *name;
    } names[] = {
        {SYS_mmap, "mmap"},
        {SYS_mprotect, "mprotect"},
        {SYS_membarrier, "membarrier"},
        {SYS_futex, "futex"},
        {SYS_rt_sigprocmask, "rt_sigprocmask"},
        {SYS_rt_sigtimedwait, "rt_sigtimedwait"},
    };
    for (size_t i = 0; i < HP_COUNT(names); i++)
        if (names[i].number == number)
            return names[i].name;
    return "a system call";
}

/* The thread may have a filter though the main thread has none. */
static hp_error *check_unfiltered(const hp_process *process, hp_thread *thread) {
    long mode = 0;
    HP_TRY(hp_thread_seccomp_mode(process, thread->id, &mode));
    if (mode == SECCOMP_MODE_STRICT)
        return hp_refuse("its thread %d runs in strict seccomp mode", thread->id);
    thread->has_no_filter = mode == 0;
    return thread->has_no_filter ? NULL : unreadable();
}

hp_error *hp_seccomp_allows(const hp_process *process, hp_thread *thread, const hp_syscall *calls,
                            size_t count) {
    struct sock_filter program[BPF_MAXINSNS];
    for (uintptr_t index = 0;; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, thread->id, index, program);
        if (length < 0 && (errno == ENOENT || process->ignore_seccomp))
            return NULL;
        if (length < 0 && errno == ESRCH && thread->phase == HP_THREAD_HELD)
            return hp_fail_errno("cannot read thread %d's seccomp filter", thread->id);
        if (length < 0 && thread->has_no_filter)
            return NULL;
        /* EINVAL means no filter, or strict mode. A thread that is in any call but read and write
         * cannot be in strict mode. */
        long call_now = hp_syscall_number(&thread->registers);
        if (length < 0 && errno == EINVAL && process->kernel_shows_filters && call_now >= 0 &&
            call_now != SYS_read && call_now != SYS_write)
            return NULL;
        if (length < 0)
            return check_unfiltered(process, thread);
        for (const hp_syscall *call = calls; call < calls + count; call++) {
            struct seccomp_data data = {.nr = (int)call->number, .arch = HP_AUDIT_ARCH};
            memcpy(data.args, call->arguments, sizeof data.args);
            uint32_t action =
                hp_seccomp_evaluate(program, (size_t)length, &data) & SECCOMP_RET_ACTION_FULL;
            if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG)
                return hp_refuse("its seccomp filter forbids %s, which the patch needs",
                                 call_name(call->number));
        }
    }
}
