/* Linked, with --wrap, into a daemon for tests; no release build has it. A worker obeys the file
 * ./fault, which holds a word and a number, and removes it when the fault happens:
 *
 *   kill N      SIGKILL at the Nth write, or ptrace call that changes something
 *   fail N      the Nth write or ptrace call fails
 *   end N       the target is killed just before it
 *   await N     the attach to thread N waits until the file ./go exists
 *   corrupt N   the first write that covers the address N changes a bit there
 *   bytewise 0  live code is stored byte by byte, without an atomic word or a spinlock jump */
#include "arch/sequence.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
long __real_ptrace(enum __ptrace_request request, pid_t pid, void *address, void *data);
long __wrap_ptrace(enum __ptrace_request request, pid_t pid, void *address, void *data);
ssize_t __real_pwrite(int fd, const void *bytes, size_t size, off_t offset);
ssize_t __wrap_pwrite(int fd, const void *bytes, size_t size, off_t offset);
size_t __real_hp_plan_stores(const hp_write *write, hp_store *stores);
size_t __wrap_hp_plan_stores(const hp_write *write, hp_store *stores);

static char fault[64];
static _Atomic unsigned long long parameter;
static _Atomic pid_t traced;

static bool is_fault(const char *word) {
    static bool is_read;
    FILE *file = is_read ? NULL : fopen("fault", "r");
    if (file && fgets(fault, sizeof fault, file))
        parameter = strtoull(fault + strcspn(fault, " "), NULL, 0);
    if (file)
        fclose(file);
    is_read = true;
    return strncmp(fault, word, strlen(word)) == 0;
}

static bool must_fail(void) {
    if (is_fault("end") && traced && --parameter == 0 && unlink("fault") == 0)
        kill(traced, SIGKILL);
    if ((!is_fault("kill") && !is_fault("fail")) || --parameter != 0)
        return false;
    unlink("fault");
    if (is_fault("kill"))
        raise(SIGKILL);
    errno = EIO;
    return true;
}

/* A kill at such a call leaves the target just as a kill at the next call does. */
static bool only_reads(enum __ptrace_request request) {
    const enum __ptrace_request get_rseq = 0x420f;
    const enum __ptrace_request get_dispatch = 0x4211;
    return request == PTRACE_GETREGSET || request == PTRACE_GETSIGMASK ||
           request == PTRACE_GETSIGINFO || request == PTRACE_SECCOMP_GET_FILTER ||
           request == get_rseq || request == get_dispatch;
}

long __wrap_ptrace(enum __ptrace_request request, pid_t pid, void *address, void *data) {
    traced = pid;
    if (request == PTRACE_SEIZE && is_fault("await") && parameter == (unsigned long long)pid &&
        unlink("fault") == 0)
        while (access("go", F_OK) != 0)
            usleep(1000);
    bool is_step = !is_fault("kill") || !only_reads(request);
    return is_step && must_fail() ? -1 : __real_ptrace(request, pid, address, data);
}

ssize_t __wrap_pwrite(int fd, const void *bytes, size_t size, off_t offset) {
    if (must_fail())
        return -1;
    ssize_t count = __real_pwrite(fd, bytes, size, offset);
    if (is_fault("corrupt") && size > 1 && parameter >= (uint64_t)offset &&
        parameter < (uint64_t)offset + size && unlink("fault") == 0) {
        uint8_t changed = ((const uint8_t *)bytes)[parameter - (uint64_t)offset] ^ 0x10;
        __real_pwrite(fd, &changed, 1, (off_t)parameter);
    }
    return count;
}

size_t __wrap_hp_plan_stores(const hp_write *write, hp_store *stores) {
    if (!is_fault("bytewise") || !write->is_code)
        return __real_hp_plan_stores(write, stores);
    for (size_t i = 0; i < write->size; i++) {
        hp_write byte = {write->address + i, 1, false, {write->before[i]}, {write->after[i]}};
        hp_store planned[HP_MAX_STORES];
        __real_hp_plan_stores(&byte, planned);
        stores[i] = planned[0];
    }
    return write->size;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
