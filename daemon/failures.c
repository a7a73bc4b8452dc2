#include "daemon/failures.h"

#include "daemon/call.h"
#include "daemon/exposure.h"
#include "daemon/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#define FOLDER "failures"

enum {
    START_TIME_FIELD = 22,
    STACK_FIELD = 28
};

static bool read_line(const char *path, char *text, size_t size) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd >= 0 ? read(fd, text, size - 1) : -1;
    if (fd >= 0)
        close(fd);
    text[count > 0 ? count : 0] = 0;
    return count > 0;
}

static unsigned long long stat_field(const char *line, int number) {
    const char *at = strrchr(line, ')');
    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

/* The name stands for one run of one program: a reused ID, an exec or a reboot changes it. */
static bool name_of(const json_t *entry, pid_t pid, char name[static NAME_MAX + 1]) {
    char path[32];
    char line[1024];
    char boot[37];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    if (!call_string(entry, "hash") || !read_line(path, line, sizeof line))
        return false;
    read_line("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    snprintf(name, NAME_MAX + 1, "%d.%llu.%llx.%s.%.64s", pid, stat_field(line, START_TIME_FIELD),
             stat_field(line, STACK_FIELD), boot, call_string(entry, "hash"));
    return !strchr(name, '/');
}

static int open_folder(const store *patches) {
    return openat(patches->directory, FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
}

static json_t *read_note(int folder, const char *name) {
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    FILE *stream = fd >= 0 ? fdopen(fd, "r") : NULL;
    json_t *note = stream ? json_loadf(stream, 0, NULL) : NULL;
    if (stream)
        fclose(stream);
    return note;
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
    if (folder < 0 || !store_put_file(folder, name, note, "", 0, false))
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
        if (retry_at && retry_at <= exposure_now_ms())
            json_array_append_new(due, json_integer(pid));
        json_decref(note);
    }
    if (listing)
        closedir(listing);
    if (!json_array_size(entries))
        unlinkat(patches->directory, FOLDER, AT_REMOVEDIR);
    return has_retries;
}
