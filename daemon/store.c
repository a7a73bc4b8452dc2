#include "daemon/store.h"

#include "daemon/call.h"
#include "daemon/exposure.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sha2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define INSTALLED ".patch"
#define LEAVING ".leaving"

enum {
    STORE_VERSION = 1
};

static const char entry_schema[] =
    "version:int name:string description:string hash:string module:string buildId:string "
    "cves:strings installedAt:int order:int options:options";

static bool ends_with(const char *file, const char *suffix) {
    const char *dot = strrchr(file, '.');
    return *file != '.' && dot && strcmp(dot, suffix) == 0;
}

/* Any name is one plain file name: other bytes are written as %XX. False if it is too long. */
static bool file_of(const char *name, const char *suffix, char file[static NAME_MAX + 1]) {
    size_t length = 0;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        bool is_plain = isalnum(*at) || *at == '_' || (length && strchr("-.+", *at));
        if (length + 3 + sizeof LEAVING > NAME_MAX)
            return false;
        length += (size_t)snprintf(file + length, 4, is_plain ? "%c" : "%%%02X", *at);
    }
    memcpy(file + length, suffix, strlen(suffix) + 1);
    return true;
}

static json_t *trouble(const store *self, const char *doing) {
    return call_error(errno == EACCES || errno == EPERM ? EXIT_DENIED : EXIT_FAILED,
                      "cannot %s the store %s: %s", doing, self->path, strerror(errno));
}

bool store_has_patches(const char *path) {
    DIR *listing = opendir(path);
    bool found = false;
    for (const struct dirent *file = NULL; listing && !found && (file = readdir(listing));)
        found = ends_with(file->d_name, INSTALLED);
    if (listing)
        closedir(listing);
    return found;
}

/* Whoever can write here runs code in every process that the daemon can reach. */
static bool is_ours_alone(int fd) {
    struct stat file;
    return fstat(fd, &file) == 0 && file.st_uid == geteuid() &&
           !(file.st_mode & (S_IWGRP | S_IWOTH));
}

json_t *store_open(const char *path, bool create, store *opened) {
    *opened = (store){path, -1};
    if (create && mkdir(path, 0700) != 0 && errno != EEXIST)
        return trouble(opened, "create");
    opened->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (opened->directory < 0)
        return errno == ENOENT && !create ? NULL : trouble(opened, "open");
    return is_ours_alone(opened->directory)
               ? NULL
               : call_error(EXIT_DENIED,
                            "the store %s must belong to the daemon's user (%u), and be writable "
                            "by nobody else",
                            path, geteuid());
}

json_t *store_lock(const store *self, uint64_t patience_ms) {
    int64_t deadline = exposure_now_ms() + (int64_t)patience_ms;
    while (self->directory >= 0 && flock(self->directory, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            return trouble(self, "lock");
        if (exposure_now_ms() > deadline)
            return call_error(EXIT_BUSY, "another install or uninstall is still at work");
        usleep(5000);
    }
    return NULL;
}

void store_unlock(const store *self) {
    flock(self->directory, LOCK_UN);
}

/* Leaves the stream at the patch. NULL, or what is wrong. */
static const char *read_entry(const store *self, const char *file, FILE **stream, json_t **entry) {
    int fd = openat(self->directory, file, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    *stream = fd >= 0 ? fdopen(fd, "rb") : NULL;
    *entry = NULL;
    if (!*stream)
        return strerror(errno);
    if (!is_ours_alone(fd))
        return "someone else owns it or may write to it";
    char room[32];
    *entry = json_loadf(*stream, JSON_DISABLE_EOF_CHECK, NULL);
    if (call_number(*entry, "version") > STORE_VERSION)
        return "a newer hotpatch wrote it";
    bool is_sound = call_number(*entry, "version") == STORE_VERSION && fgetc(*stream) == '\n' &&
                    !call_check_parameters(entry_schema, *entry, room, sizeof room);
    return is_sound ? NULL : "it is damaged";
}

static json_t *entry_of(const store *self, const char *file) {
    FILE *stream = NULL;
    json_t *entry = NULL;
    const char *problem = read_entry(self, file, &stream, &entry);
    char expected[NAME_MAX + 1];
    if (!stream && errno == ENOENT)
        return NULL;
    if (!problem && (!file_of(call_string(entry, "name"), strrchr(file, '.'), expected) ||
                     strcmp(expected, file) != 0))
        problem = "it is not named after its patch";
    if (problem) {
        json_t *reply = call_error(EXIT_FAILED, "cannot use %s/%s: %s", self->path, file, problem);
        json_decref(entry);
        entry = json_pack("{s:O}", "problem",
                          json_object_get(json_object_get(reply, "parameters"), "message"));
        json_decref(reply);
    }
    json_object_update_new(entry, json_pack("{s:o,s:b}", "file", proto_string(file), "leaving",
                                            ends_with(file, LEAVING)));
    if (stream)
        fclose(stream);
    return entry;
}

static int compare_orders(const void *a, const void *b) {
    json_int_t first = call_number(*(json_t *const *)a, "order");
    json_int_t second = call_number(*(json_t *const *)b, "order");
    return (first > second) - (first < second);
}

json_t *store_list(const store *self, json_t **entries) {
    struct dirent **files = NULL;
    int count = self->directory < 0 ? 0 : scandirat(self->directory, ".", &files, NULL, alphasort);
    if (count < 0)
        return trouble(self, "read");
    *entries = json_array();
    for (int i = 0; i < count; i++) {
        if (ends_with(files[i]->d_name, INSTALLED) || ends_with(files[i]->d_name, LEAVING))
            json_array_append_new(*entries, entry_of(self, files[i]->d_name));
        free(files[i]);
    }
    free(files);
    call_sorted(*entries, compare_orders);
    return NULL;
}

json_t *store_find(const json_t *entries, const char *name, bool leaving) {
    char file[NAME_MAX + 1];
    if (!file_of(name, leaving ? LEAVING : INSTALLED, file))
        return NULL;
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (strcmp(call_string(json_array_get(entries, i), "file"), file) == 0)
            return json_array_get(entries, i);
    return NULL;
}

json_t *store_read(const store *self, const json_t *entry, void **patch, size_t *size) {
    FILE *stream = NULL;
    json_t *line = NULL;
    char hash[SHA256_DIGEST_STRING_LENGTH];
    const char *problem = read_entry(self, call_string(entry, "file"), &stream, &line);
    uint8_t *bytes = problem ? NULL : malloc(PROTO_MAX_PATCH + 1);
    *size = bytes ? fread(bytes, 1, PROTO_MAX_PATCH + 1, stream) : 0;
    if (!problem && !bytes)
        problem = strerror(ENOMEM);
    if (!problem && strcmp(SHA256Data(bytes, *size, hash), call_string(entry, "hash")) != 0)
        problem = "the patch in it does not match its hash";
    if (stream)
        fclose(stream);
    json_decref(line);
    if (problem)
        free(bytes);
    *patch = problem ? NULL : bytes;
    return problem ? call_error(EXIT_FAILED, "cannot use %s/%s: %s", self->path,
                                call_string(entry, "file"), problem)
                   : NULL;
}

bool store_put_file(int directory, const char *name, const json_t *line, const void *rest,
                    size_t size, bool is_durable) {
    char draft[32];
    snprintf(draft, sizeof draft, ".new-%d", is_durable ? 0 : getpid());
    unlinkat(directory, draft, 0);
    int fd = openat(directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    FILE *stream = fd >= 0 ? fdopen(fd, "wb") : NULL;
    bool is_written = stream && json_dumpf(line, stream, JSON_COMPACT) == 0 &&
                      fputc('\n', stream) != EOF && fwrite(rest, 1, size, stream) == size &&
                      fflush(stream) == 0 && (!is_durable || fsync(fd) == 0) &&
                      renameat(directory, draft, directory, name) == 0 &&
                      (!is_durable || fsync(directory) == 0);
    int error = errno;
    if (stream)
        fclose(stream);
    if (!is_written)
        unlinkat(directory, draft, 0);
    errno = error;
    return is_written;
}

/* A length of 0 is all of it. */
static int lock_range(int fd, off_t start, off_t length) {
    struct flock range = {.l_type = F_WRLCK, .l_start = start, .l_len = length};
    return fcntl(fd, F_OFD_SETLKW, &range);
}

static int open_to_lock(const store *self, const char *file) {
    return openat(self->directory, file, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

/* Those who hold a claim see that the file has lost its name, and give up or finish. */
static void await_claims(int fd) {
    if (fd < 0)
        return;
    lock_range(fd, 0, 0);
    close(fd);
}

json_t *store_write(const store *self, json_t *entry, const void *patch, size_t size) {
    char file[NAME_MAX + 1];
    if (!file_of(call_string(entry, "name"), INSTALLED, file))
        return call_error(EXIT_REFUSED, "the patch's name is too long for a file in the store");
    json_t *line = json_pack("{s:i}", "version", STORE_VERSION);
    json_object_update(line, entry);
    int replaced = open_to_lock(self, file);
    json_t *failure = store_put_file(self->directory, file, line, patch, size, true)
                          ? NULL
                          : trouble(self, "write to");
    await_claims(replaced);
    json_decref(line);
    json_object_set_new(entry, "file", json_string(file));
    return failure;
}

json_t *store_retire(const store *self, json_t *entry) {
    const char *file = call_string(entry, "file");
    json_t *leaving = json_sprintf("%.*s" LEAVING, (int)(strrchr(file, '.') - file), file);
    if (!leaving || renameat(self->directory, file, self->directory, json_string_value(leaving)) ||
        fsync(self->directory) != 0) {
        json_decref(leaving);
        return trouble(self, "write to");
    }
    await_claims(open_to_lock(self, json_string_value(leaving)));
    json_object_set_new(entry, "file", leaving);
    return NULL;
}

json_t *store_remove(const store *self, const json_t *entry) {
    bool is_gone =
        unlinkat(self->directory, call_string(entry, "file"), 0) == 0 && !fsync(self->directory);
    return is_gone ? NULL : trouble(self, "write to");
}

int store_claim(const store *self, const json_t *entry, pid_t pid) {
    int fd = open_to_lock(self, call_string(entry, "file"));
    if (fd < 0 || (lock_range(fd, pid, 1) == 0 && store_claim_holds(self, entry, fd)))
        return fd;
    close(fd);
    return -1;
}

bool store_claim_holds(const store *self, const json_t *entry, int claim) {
    struct stat held;
    struct stat named;
    return fstat(claim, &held) == 0 &&
           fstatat(self->directory, call_string(entry, "file"), &named, 0) == 0 &&
           held.st_ino == named.st_ino;
}
