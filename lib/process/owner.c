/* Checks that a user for whom we act could have traced the thread without us. */
#include "process/process.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

static bool is_in_group(const hotpatch_owner *owner, unsigned long id) {
    for (size_t i = 0; i < owner->group_count; i++)
        if (owner->groups[i] == id)
            return true;
    return id == owner->group;
}

static bool is_user(const hotpatch_owner *owner, unsigned long id) {
    return id == owner->user;
}

static bool all_ids_match(const hotpatch_owner *owner, const char *line,
                          bool (*matches)(const hotpatch_owner *, unsigned long)) {
    while (*line >= '0' && *line <= '9') {
        char *end = NULL;
        unsigned long id = strtoul(line, &end, 10);
        if (!matches(owner, id))
            return false;
        line = end + (*end == ' ' || *end == '\t');
    }
    return true;
}

hp_error *hp_check_owner(const hp_process *process, pid_t thread) {
    HP_SCRATCH(scratch);
    const hotpatch_owner *owner = process->owner;
    char *status = NULL;
    struct stat file;
    if (!owner)
        return NULL;
    const char *path = hp_format(&scratch, "%d/status", thread);
    HP_TRY(hp_read_text(&scratch, process->tasks, path, &status, NULL));
    const char *why = NULL;
    if (!*hp_status_field(status, "Uid") ||
        !all_ids_match(owner, hp_status_field(status, "Uid"), is_user))
        why = "it runs with another user's ID";
    else if (!all_ids_match(owner, hp_status_field(status, "Gid"), is_in_group) ||
             !all_ids_match(owner, hp_status_field(status, "Groups"), is_in_group))
        why = "it is in a group that you are not in";
    else if (strtoull(hp_status_field(status, "CapPrm"), NULL, 16) != 0)
        why = "it has capabilities";
    /* The kernel gives these files to root when a process is not dumpable. */
    else if (fstatat(process->tasks, path, &file, 0) != 0 || file.st_uid != owner->user)
        why = "it is not dumpable";
    return why ? hp_fail(HOTPATCH_DENIED, "the process is not wholly yours: %s", why) : NULL;
}
