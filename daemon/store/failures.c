#include "daemon/store/failures.h"

#include "daemon/call.h"
#include "daemon/log.h"
#include "daemon/store/notes.h"
#include "process/host.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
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

json_t *failures_read(const store *patches, const json_t *entry, pid_t pid) {
    char name[NAME_MAX + 1];
    bool has_any = faccessat(patches->directory, FOLDER, F_OK, 0) == 0;
    return has_any && name_of(entry, pid, name) ? notes_read(patches, FOLDER, name) : NULL;
}

void failures_write(const store *patches, const json_t *entry, pid_t pid, const json_t *note) {
    char name[NAME_MAX + 1];
    if (name_of(entry, pid, name) && !notes_write(patches, FOLDER, name, note, NOTE_UNTIL_REBOOT))
        log_message(LOG_ERR, "cannot note a failure in %s/" FOLDER ": %s", patches->path,
                    strerror(errno));
}

void failures_forget(const store *patches, const json_t *entry, pid_t pid) {
    char name[NAME_MAX + 1];
    int folder = notes_open(patches, FOLDER);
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
    int folder = notes_open(patches, FOLDER);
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
        json_t *note = notes_read(patches, FOLDER, file->d_name);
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
