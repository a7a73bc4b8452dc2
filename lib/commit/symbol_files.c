#include "commit/symbol_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

#define SUFFIX ".hotpatch"
/* An empty file of this name beside a symbol file tells when its process was found dead. */
#define DEATH_SUFFIX ".ended"

enum {
    KEPT_SECONDS = 30 * 86400,
    MOST_KEPT = 256
};

static uint64_t own_pid_namespace(void) {
    struct stat status = {0};
    stat("/proc/self/ns/pid", &status);
    return status.st_ino;
}

/* The checksum keeps a later process with the same ID and addresses from taking the name. */
const char *hp_symbol_file_path(const hp_session *session, pid_t pid, const hp_record *record) {
    const hotpatch_owner *owner = session->options.owner;
    const hp_sealed *code = &record->sealed.items[0];
    uint64_t scope = pid ? own_pid_namespace() : owner ? owner->user : geteuid();
    return hp_format(session->arena, "%s/%d-%" PRIx64 "-%" PRIu64 "-%08lx" SUFFIX,
                     session->options.symbol_directory, pid,
                     (uint64_t)HP_CONTROL_FIELD(record, debugger_storage), scope,
                     crc32_z(0, code->copy.bytes, hp_size(code->range)));
}

/* A name begins with PID-ADDRESS-NAMESPACE, or by release 0.1.0 with PID-ADDRESS. The IDs of
 * another PID namespace mean nothing here. */
static bool is_of_a_dead_process(const char *name, uint64_t namespace) {
    char *end = NULL;
    long pid = strtol(name, &end, 10);
    const char *third = *end == '-' ? strchr(end + 1, '-') : NULL;
    const char *suffix = strrchr(name, '.');
    if (end == name || *end != '-' || !suffix || strcmp(suffix, SUFFIX) != 0)
        return false;
    return pid == 0 || (pid > 0 && (!third || strtoull(third + 1, NULL, 10) == namespace) &&
                        kill((pid_t)pid, 0) != 0 && errno == ESRCH);
}

typedef struct {
    uint64_t age; /* in seconds since its process was found dead */
    const char *name, *marker;
} leftover;

typedef HP_VECTOR(leftover) leftovers;

static hp_error *list_leftovers(hp_arena *arena, DIR *listing, leftovers *all) {
    uint64_t namespace = own_pid_namespace();
    time_t now = time(NULL);
    for (const struct dirent *entry = NULL; (entry = readdir(listing));) {
        if (!is_of_a_dead_process(entry->d_name, namespace))
            continue;
        leftover one = {0, hp_format(arena, "%s", entry->d_name),
                        hp_format(arena, "%s" DEATH_SUFFIX, entry->d_name)};
        struct stat marker;
        if (fstatat(dirfd(listing), one.marker, &marker, AT_SYMLINK_NOFOLLOW) != 0)
            mknodat(dirfd(listing), one.marker, S_IFREG | 0400, 0);
        else if (marker.st_mtime < now)
            one.age = (uint64_t)(now - marker.st_mtime);
        HP_PUSH(arena, all, one);
    }
    HP_SORT(all, hp_compare_starts);
    return NULL;
}

static void remove_old_files(const char *directory) {
    HP_SCRATCH(scratch);
    leftovers all = {0};
    DIR *listing = opendir(directory);
    if (!listing)
        return;
    if (!hp_succeeded(list_leftovers(&scratch, listing, &all)))
        all.count = 0;
    for (size_t i = 0; i < all.count; i++) {
        if (i < MOST_KEPT && all.items[i].age <= KEPT_SECONDS)
            continue;
        unlinkat(dirfd(listing), all.items[i].name, 0);
        unlinkat(dirfd(listing), all.items[i].marker, 0);
    }
    closedir(listing);
}

hp_error *hp_leave_symbol_file(const hp_session *session, const hp_record *record,
                               const char *path) {
    const hotpatch_owner *owner = session->options.owner;
    const hp_sealed *code = &record->sealed.items[0];
    hp_labels labels = {0};
    HP_EACH (function, &record->functions)
        HP_PUSH(session->arena, &labels, *function);
    HP_PUSH(session->arena, &labels, (hp_label){record->header.pads, "hotpatch_pads"});
    remove_old_files(session->options.symbol_directory);
    unlink(path);
    unlink(hp_format(session->arena, "%s" DEATH_SUFFIX, path));
    /* It shows the patch's code and the process's layout, so it is for the caller alone. */
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (fd < 0)
        return hp_fail_errno("cannot create %s", path);
    hp_error *error = owner && fchown(fd, owner->user, owner->group) != 0
                          ? hp_fail_errno("cannot hand over %s", path)
                          : hp_write_symbol_file(fd, code->copy.bytes, code->range,
                                                 record->header.frames, &labels);
    close(fd);
    return error;
}
