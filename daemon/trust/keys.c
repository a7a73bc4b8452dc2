#include "daemon/trust/keys.h"

#include "daemon/config.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define OPEN_TO_OTHERS "users other than root and the daemon's own can change it"

typedef struct {
    hp_arena *arena;
    const ssh_key *wanted;
    bool is_found;
    const char *remarks; /* a line for each file or key that does not count */
} key_search;

const char *keys_directory(hp_arena *arena) {
    return hp_format(arena, "%s/keys", config_directory());
}

static int is_visible(const struct dirent *file) {
    return file->d_name[0] != '.';
}

bool keys_are_configured(void) {
    HP_SCRATCH(scratch);
    struct stat link;
    const char *path = keys_directory(&scratch);
    DIR *listing = opendir(path);
    if (!listing)
        return scratch.exhausted || errno != ENOENT || lstat(path, &link) == 0;
    const struct dirent *file = NULL;
    errno = 0;
    while ((file = readdir(listing)) && !is_visible(file)) {
    }
    bool has_entries = file || errno;
    closedir(listing);
    return has_entries;
}

static bool is_protected(const struct stat *file) {
    return (file->st_uid == 0 || file->st_uid == geteuid()) &&
           !(file->st_mode & (S_IWGRP | S_IWOTH));
}

static hp_error *check_directory(const char *path) {
    struct stat directory;
    if (stat(path, &directory) != 0)
        return hp_fail_errno("cannot read the trusted keys in %s", path);
    return is_protected(&directory)
               ? NULL
               : hp_fail(HOTPATCH_DENIED, "no key in %s is trusted: " OPEN_TO_OTHERS, path);
}

/* These two return why the file, or a part of it, does not count; or NULL. */
static const char *search_lines(key_search *self, FILE *stream) {
    const char *flaw = NULL;
    char *line = NULL;
    size_t capacity = 0;
    for (size_t number = 1; getline(&line, &capacity, stream) > 0; number++) {
        HP_SCRATCH(scratch);
        ssh_key key;
        const char *start = line + strspn(line, BYTE_ORDER_MARK " \t\r\n");
        if (!*start || *start == '#')
            continue;
        if (ssh_read_key(&scratch, start, &key))
            self->is_found |= memcmp(&key, self->wanted, sizeof key) == 0;
        else if (!flaw)
            flaw =
                hp_format(self->arena, "line %zu is no public key of the type ssh-ed25519", number);
    }
    free(line);
    return flaw;
}

static const char *search_file(key_search *self, const char *path) {
    const char *ending = strrchr(path, '.');
    if (!ending || strcmp(ending, ".pub") != 0)
        return "its name does not end in .pub";
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    FILE *stream = fd >= 0 ? fdopen(fd, "r") : NULL;
    const char *flaw = NULL;
    struct stat file;
    if (!stream || fstat(fd, &file) != 0)
        flaw = strerror(errno);
    else if (!S_ISREG(file.st_mode))
        flaw = "it is no regular file";
    else
        flaw = is_protected(&file) ? search_lines(self, stream) : OPEN_TO_OTHERS;
    if (stream)
        fclose(stream);
    else if (fd >= 0)
        close(fd);
    return flaw;
}

hp_error *keys_find(hp_arena *arena, const ssh_key *wanted, const char **file) {
    key_search self = {arena, wanted, .remarks = ""};
    const char *directory = keys_directory(arena);
    struct dirent **files = NULL;
    HP_TRY(check_directory(config_directory()));
    HP_TRY(check_directory(directory));
    int count = scandir(directory, &files, is_visible, alphasort);
    if (count < 0)
        return hp_fail_errno("cannot read the trusted keys in %s", directory);
    for (int i = 0; i < count; i++) {
        const char *name = files[i]->d_name;
        if (!self.is_found) {
            const char *flaw = search_file(&self, hp_format(arena, "%s/%s", directory, name));
            if (flaw)
                self.remarks = hp_format(arena, "%s\n%s: %s", self.remarks, name, flaw);
            *file = hp_format(arena, "%s", name);
        }
        free(files[i]);
    }
    free(files);
    return self.is_found ? NULL
                         : hp_refuse("it is signed by the key %s, which is not in %s%s",
                                     ssh_fingerprint(arena, wanted), directory, self.remarks);
}
