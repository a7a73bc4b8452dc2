#include "daemon/store/store.h"

#include "base/clock.h"
#include "daemon/log.h"
#include "daemon/store/deadlines.h"
#include "daemon/store/entry.h"
#include "daemon/store/suspensions.h"
#include "daemon/trust/trust.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#define INSTALLED ".patch"
#define LEAVING ".leaving"

static bool ends_with(const char *file, const char *suffix) {
    const char *dot = strrchr(file, '.');
    return *file != '.' && dot && strcmp(dot, suffix) == 0;
}

/* Turns any patch name into a plain file name, with unusual bytes as %XX. False if it is too long.
 */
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

json_t *store_error(const store *self, const char *doing) {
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

json_t *store_open(const char *path, store *opened) {
    *opened = (store){path, open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (opened->directory < 0)
        return errno == ENOENT ? NULL : store_error(opened, "open");
    return entry_is_ours_alone(opened->directory)
               ? NULL
               : call_error(EXIT_DENIED,
                            "the store %s must belong to the daemon's user (%u), and be writable "
                            "by nobody else",
                            path, geteuid());
}

json_t *store_create(const char *path, store *opened) {
    *opened = (store){path, -1};
    if (mkdir(path, 0700) != 0 && errno != EEXIST)
        return store_error(opened, "create");
    json_t *failure = store_open(path, opened);
    return failure || opened->directory >= 0 ? failure : store_error(opened, "open");
}

json_t *store_lock(const store *self, uint64_t timeout_ms) {
    uint64_t deadline = hp_now() + timeout_ms * HP_MS;
    while (self->directory >= 0 && flock(self->directory, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            return store_error(self, "lock");
        if (hp_now() > deadline)
            return call_error(EXIT_BUSY, "another install or uninstall is still at work");
        hp_sleep(5 * HP_MS);
    }
    return NULL;
}

void store_unlock(const store *self) {
    if (self->directory >= 0)
        flock(self->directory, LOCK_UN);
}

static json_t *unusable(const store *self, const char *file, const char *problem) {
    return call_error(EXIT_FAILED, "cannot use %s/%s: %s", self->path, file, problem);
}

/* NULL if the file has been removed since it was listed. */
static json_t *entry_of(const store *self, const char *file) {
    json_t *entry = NULL;
    char expected[NAME_MAX + 1];
    const char *problem = entry_read(self->directory, file, &entry, NULL);
    if (problem && faccessat(self->directory, file, F_OK, AT_SYMLINK_NOFOLLOW) != 0 &&
        errno == ENOENT)
        return NULL;
    if (!problem && (!file_of(call_string(entry, "name"), strrchr(file, '.'), expected) ||
                     strcmp(expected, file) != 0))
        problem = "it is not named after its patch";
    if (problem) {
        json_t *reply = unusable(self, file, problem);
        json_decref(entry);
        entry = json_pack("{s:s}", "problem", call_message(reply));
        json_decref(reply);
    }
    json_object_update_new(entry, json_pack("{s:o,s:b}", "file", proto_string(file), "leaving",
                                            ends_with(file, LEAVING)));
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
        return store_error(self, "read");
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

json_t *store_find(const json_t *entries, const char *name, store_stage stage) {
    char file[NAME_MAX + 1];
    if (!file_of(name, stage == STORE_LEAVING ? LEAVING : INSTALLED, file))
        return NULL;
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (strcmp(call_string(json_array_get(entries, i), "file"), file) == 0)
            return json_array_get(entries, i);
    return NULL;
}

static json_t *check_signature(const store *self, const char *file, const json_t *header,
                               store_patch patch) {
    HP_SCRATCH(scratch);
    const char *signer = NULL;
    hp_error *error =
        trust_check(&scratch, patch.bytes, patch.size, call_string(header, "signature"), &signer);
    json_t *failure = error ? unusable(self, file,
                                       hp_format(&scratch,
                                                 "%s\nInstall it again with a trusted signature, "
                                                 "or uninstall it.",
                                                 error->message))
                            : NULL;
    hp_ignore(error);
    return failure;
}

json_t *store_read(const store *self, const json_t *entry, store_patch *patch) {
    json_t *header = NULL;
    const char *file = call_string(entry, "file");
    *patch = (store_patch){0};
    if (call_string(entry, "problem"))
        return proto_error(EXIT_FAILED, call_string(entry, "problem"));
    const char *problem = entry_read(self->directory, file, &header, patch);
    if (!problem && !json_equal(json_object_get(header, "hash"), json_object_get(entry, "hash")))
        problem = "it has been replaced by another patch";
    json_t *failure =
        problem ? unusable(self, file, problem) : check_signature(self, file, header, *patch);
    if (failure) {
        free(patch->bytes);
        *patch = (store_patch){0};
    }
    json_decref(header);
    return failure;
}

json_t *store_verify(const store *self, const json_t *entry) {
    store_patch patch;
    json_t *failure = store_read(self, entry, &patch);
    free(patch.bytes);
    return failure;
}

json_t *store_write(const store *self, json_t *entry, store_patch patch) {
    char file[NAME_MAX + 1];
    if (!file_of(call_string(entry, "name"), INSTALLED, file))
        return call_error(EXIT_REFUSED, "the patch's name is too long for a file in the store");
    if (!entry_write(self->directory, file, entry, patch))
        return store_error(self, "write to");
    json_object_set_new(entry, "file", json_string(file));
    return store_verify(self, entry);
}

json_t *store_retire(const store *self, json_t *entry) {
    const char *file = call_string(entry, "file");
    json_t *leaving = json_sprintf("%.*s" LEAVING, (int)(strrchr(file, '.') - file), file);
    if (!leaving || renameat(self->directory, file, self->directory, json_string_value(leaving)) ||
        fsync(self->directory) != 0) {
        json_decref(leaving);
        return store_error(self, "write to");
    }
    json_object_set_new(entry, "file", leaving);
    return NULL;
}

json_t *store_remove(const store *self, const json_t *entry) {
    bool is_gone =
        unlinkat(self->directory, call_string(entry, "file"), 0) == 0 && !fsync(self->directory);
    return is_gone ? NULL : store_error(self, "write to");
}

json_t *store_forget(const store *self, const json_t *entry) {
    json_t *failure = deadlines_set_for_entry(self, entry, 0);
    return failure ? failure : suspensions_lift(self, entry);
}

static json_t *migrate_entry(const store *self, json_t *entry) {
    store_patch patch;
    json_t *failure = store_read(self, entry, &patch);
    failure = failure ? failure : store_write(self, entry, patch);
    free(patch.bytes);
    if (!failure)
        log_message(LOG_NOTICE, "rewrote %s/%s in version %d of the store's format", self->path,
                    call_string(entry, "file"), ENTRY_VERSION);
    return failure;
}

json_t *store_migrate(const store *self) {
    json_t *entries = NULL;
    json_t *failure = store_list(self, &entries);
    for (size_t i = 0; !failure && i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        if (entry_is_outdated(entry))
            failure = migrate_entry(self, entry);
    }
    json_decref(entries);
    return failure;
}
