#include "daemon/store/failures.h"

#include "daemon/call.h"
#include "daemon/log.h"
#include "process/host.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#define FOLDER "failures"

int64_t failures_now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* The note's file name, which no later process or program with the same ID shares. */
static bool name_of(const json_t *entry, pid_t pid, char name[static NAME_MAX + 1]) {
    char run[HP_RUN_ID_SIZE];
    if (!call_string(entry, "hash") || !hp_run_id(pid, run))
        return false;
    snprintf(name, NAME_MAX + 1, "%s.%.64s", run, call_string(entry, "hash"));
    return !strchr(name, '/');
}

static int open_folder(const store *patches) {
    return openat(patches->directory, FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
}

static json_t *read_note(int folder, const char *name) {
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    json_t *note = json_loadfd(fd, 0, NULL);
    close(fd);
    return note;
}

/* Readers see the note whole or not at all. It need not survive a reboot, so there is no fsync. */
static bool write_note(int folder, const char *name, const json_t *note) {
    char draft[32];
    snprintf(draft, sizeof draft, ".new-%d", getpid());
    int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return false;
    bool is_written =
        json_dumpfd(note, fd, JSON_COMPACT) == 0 && renameat(folder, draft, folder, name) == 0;
    int error = errno;
    close(fd);
    if (!is_written)
        unlinkat(folder, draft, 0);
    errno = error;
    return is_written;
}

json_t *failures_read(const store *patches, const json_t *entry, pid_t pid) {
    char name[NAME_MAX + 1];
    int folder = open_folder(patches);
    if (folder < 0)
        return NULL;
    json_t *note = name_of(entry, pid, name) ? read_note(folder, name) : NULL;
    close(folder);
    return note;
}

void failures_write(const store *patches, const json_t *entry, pid_t pid, const json_t *note) {
    char name[NAME_MAX + 1];
    if (!name_of(entry, pid, name))
        return;
    mkdirat(patches->directory, FOLDER, 0700);
    int folder = open_folder(patches);
    if (folder < 0 || !write_note(folder, name, note))
        log_message(LOG_ERR, "cannot note a failure in %s/" FOLDER ": %s", patches->path,
                    strerror(errno));
    if (folder >= 0)
        close(folder);
}

void failures_forget(const store *patches, const json_t *entry, pid_t pid) {
    char name[NAME_MAX + 1];
    int folder = open_folder(patches);
    if (folder < 0)
        return;
    if (name_of(entry, pid, name))
        unlinkat(folder, name, 0);
    close(folder);
}

static bool is_current(const json_t *entries, const char *file, pid_t pid) {
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        char name[NAME_MAX + 1];
        if (!call_flag(entry, "leaving") && name_of(entry, pid, name) && strcmp(name, file) == 0)
            return true;
    }
    return false;
}

bool failures_review(const store *patches, const json_t *entries, json_t *due) {
    int folder = open_folder(patches);
    DIR *listing = folder >= 0 ? fdopendir(folder) : NULL;
    bool has_retries = false;
    for (const struct dirent *file = NULL; listing && (file = readdir(listing));) {
        pid_t pid = (pid_t)strtol(file->d_name, NULL, 10);
        if (pid <= 0)
            continue;
        if (!is_current(entries, file->d_name, pid)) {
            unlinkat(folder, file->d_name, 0);
            continue;
        }
        json_t *note = read_note(folder, file->d_name);
        json_int_t retry_at = call_number(note, "retryAt");
        has_retries = has_retries || retry_at;
        if (retry_at && retry_at <= failures_now_ms())
            json_array_append_new(due, json_integer(pid));
        json_decref(note);
    }
    if (listing)
        closedir(listing);
    if (!json_array_size(entries))
        unlinkat(patches->directory, FOLDER, AT_REMOVEDIR);
    return has_retries;
}
