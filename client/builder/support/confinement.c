#include "client/builder/support/confinement.h"

#include "arch/arch.h"
#include "base/range.h"
#include "proto/comparer.h"

#include <errno.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    NOBODY = 65534
};

/* A limit that is lower already stays. */
static bool lower_limit(unsigned resource, rlim_t soft, rlim_t hard) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        return false;
    limit = (struct rlimit){hp_min(limit.rlim_cur, soft), hp_min(limit.rlim_max, hard)};
    return setrlimit(resource, &limit) == 0;
}

static hp_error *set_limits(void) {
#ifdef __SANITIZE_ADDRESS__
    const rlim_t memory = RLIM_INFINITY; /* its shadow memory is far larger */
#else
    const rlim_t memory = (rlim_t)COMPARER_MEMORY_GIB << 30;
#endif
    return lower_limit(RLIMIT_AS, memory, memory) && lower_limit(RLIMIT_CORE, 0, 0) &&
                   lower_limit(RLIMIT_CPU, COMPARER_PROCESSOR_SECONDS,
                               COMPARER_PROCESSOR_SECONDS + 1)
               ? NULL
               : hp_fail_errno("cannot limit the comparison");
}

/* The program has been executed already, so at no time can another process of that user trace it.
 */
static hp_error *drop_privileges(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    if (geteuid() == 0 && (setgroups(0, NULL) != 0 || setresgid(NOBODY, NOBODY, NOBODY) != 0 ||
                           setresuid(NOBODY, NOBODY, NOBODY) != 0))
        return hp_fail_errno("cannot become the user %d for the comparison", NOBODY);
    return syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0 &&
                   prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
                   prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
               ? NULL
               : hp_fail_errno("cannot drop the privileges of the comparison");
}

static const unsigned allowed_calls[] = {
    SYS_brk,       SYS_mmap,          SYS_mremap,  SYS_munmap,      SYS_mprotect,
    SYS_madvise,   SYS_futex,         SYS_fstat,   SYS_newfstatat,  SYS_lseek,
    SYS_pread64,   SYS_close,         SYS_sendmsg, HP_POLL_SYSCALL, SYS_restart_syscall,
    SYS_getrandom, SYS_clock_gettime, SYS_sysinfo, SYS_exit_group};

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_IF_EQUAL(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, count, 0)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

static hp_error *filter_system_calls(void) {
    struct sock_filter rules[HP_COUNT(allowed_calls) + 6] = {
        LOAD(arch), SKIP_IF_EQUAL(HP_AUDIT_ARCH, 1), RETURN(SECCOMP_RET_KILL_PROCESS), LOAD(nr)};
    struct sock_filter *next = rules + 4;
    for (uint8_t left = HP_COUNT(allowed_calls); left > 0; left--)
        *next++ = (struct sock_filter)SKIP_IF_EQUAL(allowed_calls[left - 1], left);
    next[0] = (struct sock_filter)RETURN(SECCOMP_RET_ERRNO | EPERM);
    next[1] = (struct sock_filter)RETURN(SECCOMP_RET_ALLOW);
    struct sock_fprog filter = {(unsigned short)HP_COUNT(rules), rules};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0
               ? NULL
               : hp_fail_errno("cannot filter the system calls of the comparison");
}

hp_error *confine_ourselves(void) {
    HP_TRY(set_limits());
    HP_TRY(drop_privileges());
    return filter_system_calls();
}
