#include "daemon/store/notes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

int notes_open(const store *patches, const char *folder) {
    return openat(patches->directory, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
}

static int open_note(const store *patches, const char *folder, const char *name) {
    int directory = notes_open(patches, folder);
    if (directory < 0)
        return -1;
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    close(directory);
    return fd;
}

json_t *notes_read(const store *patches, const char *folder, const char *name) {
    int fd = open_note(patches, folder, name);
    FILE *stream = fd >= 0 ? fdopen(fd, "r") : NULL;
    json_t *note = stream ? json_loadf(stream, 0, NULL) : NULL;
    if (stream)
        fclose(stream);
    else if (fd >= 0)
        close(fd);
    return note;
}

bool notes_have(const store *patches, const char *folder, const char *name) {
    int fd = open_note(patches, folder, name);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

json_t *notes_list(const store *patches, const char *folder, const char *pattern) {
    json_t *names = json_array();
    int directory = notes_open(patches, folder);
    DIR *listing = directory >= 0 ? fdopendir(directory) : NULL;
    for (const struct dirent *file = NULL; listing && (file = readdir(listing));)
        if (fnmatch(pattern, file->d_name, FNM_PERIOD) == 0)
            json_array_append_new(names, json_string_nocheck(file->d_name));
    if (listing)
        closedir(listing);
    else if (directory >= 0)
        close(directory);
    return names;
}

static bool write_in(int directory, const char *name, const json_t *note, note_life life) {
    char draft[32];
    snprintf(draft, sizeof draft, ".new-%d", getpid());
    int fd = openat(directory, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return false;
    bool syncs = life == NOTE_FOR_GOOD;
    bool is_written = json_dumpfd(note, fd, JSON_COMPACT) == 0 && (!syncs || fsync(fd) == 0) &&
                      renameat(directory, draft, directory, name) == 0 &&
                      (!syncs || fsync(directory) == 0);
    int error = errno;
    close(fd);
    if (!is_written)
        unlinkat(directory, draft, 0);
    errno = error;
    return is_written;
}

/* Another process may remove the folder just after we have made it. */
bool notes_write(const store *patches, const char *folder, const char *name, const json_t *note,
                 note_life life) {
    int error = ENOENT;
    for (int tries = 0; error == ENOENT && tries < 3; tries++) {
        if (mkdirat(patches->directory, folder, 0700) != 0 && errno != EEXIST)
            return false;
        int directory = notes_open(patches, folder);
        error = directory >= 0 && write_in(directory, name, note, life) ? 0 : errno;
        if (directory >= 0)
            close(directory);
    }
    errno = error;
    return !error;
}

bool notes_remove(const store *patches, const char *folder, const char *name) {
    int directory = notes_open(patches, folder);
    if (directory < 0)
        return true;
    int error = unlinkat(directory, name, 0) == 0 || errno == ENOENT ? 0 : errno;
    close(directory);
    unlinkat(patches->directory, folder, AT_REMOVEDIR);
    errno = error;
    return !error;
}
