/* The architecture that this program itself runs on. hotpatch-build may plan for another. */
#pragma once

#include <linux/audit.h>
#include <sys/syscall.h>

#if defined(__x86_64__)
#define HP_AUDIT_ARCH AUDIT_ARCH_X86_64
#define HP_POLL_SYSCALL SYS_poll /* the call that the C library makes for poll() */
#elif defined(__aarch64__)
#define HP_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define HP_POLL_SYSCALL SYS_ppoll
#endif
