/* What /proc says about threads, without stopping them. */
#include "trace/thread.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void close_listing(void *listing) {
    closedir(listing);
}

hp_error *hp_list_threads(const hp_process *process, hp_arena *arena, hp_thread_ids *ids) {
    HP_SCRATCH(scratch);
    int fd = openat(process->tasks, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        hp_error *error = hp_fail_errno("cannot list the process's threads");
        if (fd >= 0)
            close(fd);
        return error;
    }
    HP_TRY(hp_defer(&scratch, close_listing, listing));
    for (const struct dirent *entry = NULL; (entry = readdir(listing));)
        if (entry->d_name[0] != '.')
            HP_PUSH(arena, ids, (pid_t)strtol(entry->d_name, NULL, 10));
    return NULL;
}

size_t hp_count_threads(const hp_process *process) {
    struct stat status;
    size_t not_threads = process->main_thread_gone ? 3 : 2;
    if (fstat(process->tasks, &status) != 0 || status.st_nlink < not_threads)
        return 0;
    return status.st_nlink - not_threads;
}

/* `text` is empty if the thread is gone. */
static const char *read_task_file(const hp_process *process, pid_t id, const char *name, char *text,
                                  size_t size) {
    char path[48];
    (void)snprintf(path, sizeof path, "%d/%s", id, name);
    int fd = openat(process->tasks, path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? 0 : read(fd, text, size - 1);
    text[count < 0 ? 0 : count] = 0;
    if (fd >= 0)
        close(fd);
    return text;
}

char hp_thread_run_state(const hp_process *process, pid_t id) {
    char text[96];
    const char *name_end = strrchr(read_task_file(process, id, "stat", text, sizeof text), ')');
    if (!name_end || !name_end[1])
        return 0;
    return name_end[2];
}

int hp_thread_processor(const hp_process *process, pid_t id) {
    const int processor_field = 39;
    char text[1024];
    const char *name_end = strrchr(read_task_file(process, id, "stat", text, sizeof text), ')');
    if (!name_end || strncmp(name_end, ") R", 3) != 0)
        return -1;
    return (int)hp_stat_field(text, processor_field);
}

long hp_thread_sleeping_call(const hp_process *process, pid_t id) {
    char text[32];
    char *end = NULL;
    long number = strtol(read_task_file(process, id, "syscall", text, sizeof text), &end, 10);
    return end == text ? -1 : number;
}

uint64_t hp_thread_sleeping_sp(const hp_process *process, pid_t id) {
    /* The last two fields are the stack pointer and the program counter. */
    char text[256];
    const char *last = strrchr(read_task_file(process, id, "syscall", text, sizeof text), ' ');
    const char *field = last ? memrchr(text, ' ', (size_t)(last - text)) : NULL;
    return field ? strtoull(field, NULL, 16) : 0;
}

uint64_t hp_thread_sleeps(const hp_process *process, pid_t id) {
    char text[8192];
    read_task_file(process, id, "status", text, sizeof text);
    return strtoull(hp_status_field(text, "voluntary_ctxt_switches"), NULL, 10);
}

const char *hp_thread_name(const hp_process *process, pid_t id) {
    char text[64];
    read_task_file(process, id, "comm", text, sizeof text);
    return hp_format(process->arena, "%.*s", (int)strcspn(text, "\n"), text);
}

hp_error *hp_thread_would_not_stop(const hp_process *process, const hp_thread *thread) {
    long call = hp_thread_sleeping_call(process, thread->id);
    const char *cause = "it is in an uninterruptible wait, or its cgroup is frozen";
    if (call == SYS_vfork || call == SYS_clone || call == SYS_clone3)
        cause = "it waits for a vfork child to exec or exit";
    else if (hp_thread_run_state(process, thread->id) != 'D')
        cause = "it got no processor time; a longer --max-pause may help";
    return hp_fail(HOTPATCH_BUSY, "thread %d (%s) did not stop in time: %s", thread->id,
                   hp_thread_name(process, thread->id), cause);
}
