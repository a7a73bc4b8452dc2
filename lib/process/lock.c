/* The lock that keeps two requests from changing one process at once.
 *
 * It is a flock on /proc/PID/mem, which only those who may trace the process can open, and which
 * the kernel drops when its holder dies. But each mount of /proc has inodes of its own, and another
 * daemon may use another mount. So we lock the file in every mount that both of us can find: our
 * own, the target's, and those of the target's ancestors. */
#include "process/process.h"

#include "base/debug.h"
#include "base/kernel.h"
#include "process/host.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum {
    MAX_ANCESTORS = 256
};

/* A namespace and an ID within it, which name a thread from anywhere. */
typedef struct {
    char pid_namespace[64];
    long id;
} global_id;

typedef struct {
    hp_process *process;
    hp_arena *scratch;
    global_id target;
    const char *ids; /* the target's, from our PID namespace down to its own */
} search;

/* The target chooses its mounts, so nothing that is mounted over a part of /proc is entered. A
 * descriptor lasts as long as the arena; -1 on failure. */
static int open_in_proc(hp_arena *arena, int directory, const char *path, int flags) {
    int fd = hp_openat2(directory, path, flags | O_CLOEXEC,
                        HP_RESOLVE_NO_XDEV | HP_RESOLVE_NO_MAGICLINKS);
    return fd >= 0 && hp_succeeded(hp_defer_close(arena, fd)) ? fd : -1;
}

/* "" if the file or the field is missing. */
static const char *read_field(hp_arena *arena, int directory, const char *path, const char *key) {
    int fd = open_in_proc(arena, directory, path, O_PATH);
    char *text = NULL;
    return fd >= 0 && hp_succeeded(hp_read_text(
                          arena, AT_FDCWD, hp_format(arena, "/proc/self/fd/%d", fd), &text, NULL))
               ? hp_status_field(text, key)
               : "";
}

static bool next_id(const char **list, long *id) {
    char *end = NULL;
    *list += strspn(*list, "\t");
    if (**list < '0' || **list > '9')
        return false;
    *id = strtol(*list, &end, 10);
    *list = end;
    return true;
}

/* Its ID is 0 if the thread cannot be identified. */
static global_id identify(hp_arena *arena, int directory) {
    global_id result = {.id = 0};
    int link = open_in_proc(arena, directory, "ns/pid", O_PATH | O_NOFOLLOW);
    if (link < 0 || readlinkat(link, "", result.pid_namespace, sizeof result.pid_namespace - 1) < 0)
        return result;
    for (const char *ids = read_field(arena, directory, "status", "NSpid");
         next_id(&ids, &result.id);) {
    }
    return result;
}

/* Tries each of these IDs. Returns the target's mem file, or -1. */
static int open_memory(const search *self, int proc, const char *ids) {
    for (long id = 0; next_id(&ids, &id);) {
        int directory =
            open_in_proc(self->scratch, proc, hp_format(self->scratch, "%ld", id), O_PATH);
        global_id found = identify(self->scratch, directory);
        if (found.id && found.id == self->target.id &&
            strcmp(found.pid_namespace, self->target.pid_namespace) == 0)
            return open_in_proc(self->process->arena, directory, "mem", O_RDONLY);
    }
    return -1;
}

static hp_error *add_mount(const search *self, int proc) {
    hp_process *process = self->process;
    struct stat status;
    struct statfs file_system;
    if (fstat(proc, &status) != 0)
        return NULL;
    HP_EACH (lock, &process->locks)
        if (lock->device == status.st_dev)
            return NULL;
    if (fstatfs(proc, &file_system) != 0 || file_system.f_type != PROC_SUPER_MAGIC)
        return NULL;
    int fd = open_memory(self, proc, self->ids);
    /* A mount that belongs to an outer PID namespace uses an ID that we do not know. It shows that
     * ID in its description of our pidfd. */
    if (fd < 0)
        fd = open_memory(self, proc,
                         read_field(self->scratch, proc,
                                    hp_format(self->scratch, "self/fdinfo/%d", process->pidfd),
                                    "Pid"));
    if (fd >= 0)
        HP_PUSH(process->arena, &process->locks, (hp_lock_file){status.st_dev, fd});
    return NULL;
}

static hp_error *add_mount_seen_by(const search *self, pid_t pid) {
    int root = open(hp_format(self->scratch, "/proc/%d/root", pid), O_PATH | O_CLOEXEC);
    if (root < 0)
        return NULL;
    int proc = hp_openat2(root, "proc", O_PATH | O_DIRECTORY | O_CLOEXEC, HP_RESOLVE_NO_SYMLINKS);
    close(root);
    if (proc < 0)
        return NULL;
    hp_error *error = add_mount(self, proc);
    close(proc);
    return error;
}

static int compare_devices(const void *a, const void *b) {
    return hp_compare(((const hp_lock_file *)a)->device, ((const hp_lock_file *)b)->device);
}

static hp_error *find_lock_files(hp_process *process) {
    HP_SCRATCH(scratch);
    struct stat own;
    if (fstat(process->memory, &own) != 0)
        return hp_fail_errno("cannot lock the process");
    HP_PUSH(process->arena, &process->locks, (hp_lock_file){own.st_dev, process->memory});
    const search self = {process, &scratch, identify(&scratch, process->directory),
                         read_field(&scratch, process->directory, "status", "NSpid")};
    pid_t pid = process->live_thread;
    for (size_t depth = 0; pid > 1 && depth < MAX_ANCESTORS; depth++) {
        HP_TRY(add_mount_seen_by(&self, pid));
        pid = hp_parent_of(pid);
    }
    HP_TRY(add_mount_seen_by(&self, 1));
    /* Everyone locks in one order, so that of two who try at once, one succeeds. */
    HP_SORT(&process->locks, compare_devices);
    if (process->locks.count > 1)
        hp_debug("the lock is taken in %zu mounts of /proc", process->locks.count);
    return hp_arena_check(&scratch);
}

void hp_process_unlock(const hp_process *process) {
    HP_EACH (lock, &process->locks)
        flock(lock->fd, LOCK_UN);
}

bool hp_process_try_lock(hp_process *process) {
    if (!process->locks.count && !hp_succeeded(find_lock_files(process))) {
        process->locks.count = 0;
        return false;
    }
    HP_EACH (lock, &process->locks) {
        if (flock(lock->fd, LOCK_EX | LOCK_NB) != 0) {
            hp_process_unlock(process);
            return false;
        }
    }
    return true;
}
