#include "daemon/store/entry.h"

#include "base/arena.h"
#include "daemon/encode.h"
#include "daemon/options.h"
#include "daemon/trust/keys.h"
#include "proto/schema.h"
#include "proto/varlink.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sha2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* A copy of the patch's hash outside the file's content, which outlives even a truncation. */
#define HASH_ATTRIBUTE "user.hotpatch.hash"
#define DRAFT ".new-0"
#define DAMAGED "it is damaged"

enum {
    HASH_DIGITS = SHA256_DIGEST_STRING_LENGTH - 1
};

static const char header_fields[] =
    "(version: int, name: string, description: string, hash: string, module: string, "
    "buildId: string, cves: []string, installedAt: int, order: int, options: Options, "
    "openFixes: ?[]string, signature: ?string, modules: ?[]Module)";
/* The fields of the header that repeat what the patch says about itself. */
static const char *const patch_keys[] = {"name",   "description", "hash",
                                         "module", "buildId",     "cves"};
static const char *const optional_keys[] = {"openFixes", "modules"};

bool entry_is_ours_alone(int fd) {
    struct stat file;
    return fstat(fd, &file) == 0 && file.st_uid == geteuid() &&
           !(file.st_mode & (S_IWGRP | S_IWOTH));
}

bool entry_is_outdated(const json_t *entry) {
    return !call_string(entry, "problem") && !call_flag(entry, "leaving") &&
           call_number(entry, "version") < ENTRY_VERSION && !keys_are_configured();
}

json_t *entry_describe(const json_t *entry) {
    json_t *described = json_object();
    for (size_t i = 0; i < HP_COUNT(patch_keys); i++)
        json_object_set(described, patch_keys[i], json_object_get(entry, patch_keys[i]));
    for (size_t i = 0; i < HP_COUNT(optional_keys); i++)
        json_object_set(described, optional_keys[i], json_object_get(entry, optional_keys[i]));
    json_object_set(described, "installedAt", json_object_get(entry, "installedAt"));
    return described;
}

static FILE *open_stream(int directory, const char *file, int flags, const char *mode) {
    int fd = openat(directory, file, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    FILE *stream = fd >= 0 ? fdopen(fd, mode) : NULL;
    if (fd >= 0 && !stream)
        close(fd);
    return stream;
}

/* Reads up to `limit` bytes, from the stream's position. False if memory ran out. */
static bool read_rest(FILE *stream, size_t limit, store_patch *rest) {
    struct stat file;
    if (fstat(fileno(stream), &file) == 0 && (size_t)file.st_size < limit)
        limit = (size_t)file.st_size + 1;
    rest->bytes = malloc(limit);
    rest->size = rest->bytes ? fread(rest->bytes, 1, limit, stream) : 0;
    return rest->bytes;
}

static bool is_followed_by_checksum(FILE *stream, const char *line, size_t length) {
    char expected[SHA256_DIGEST_STRING_LENGTH];
    char found[HASH_DIGITS + 1];
    SHA256Data((const uint8_t *)line, length, expected);
    return fread(found, sizeof found, 1, stream) == 1 &&
           memcmp(found, expected, HASH_DIGITS) == 0 && found[HASH_DIGITS] == '\n';
}

static bool is_well_formed(json_t *header) {
    char room[PROTO_FIELD_NAME_SIZE];
    return call_number(header, "version") >= 1 &&
           !proto_check_fields(proto_hotpatch_interface, header_fields, header, room) &&
           !options_out_of_range(json_object_get(header, "options")) &&
           call_number(header, "order") < INT64_MAX;
}

/* Leaves the stream at the start of the patch. */
static const char *read_header(FILE *stream, json_t **header) {
    char *line = NULL;
    size_t capacity = 0;
    ssize_t length = getline(&line, &capacity, stream);
    *header = length > 0 ? json_loadb(line, (size_t)length, JSON_REJECT_DUPLICATES, NULL) : NULL;
    json_int_t version = call_number(*header, "version");
    const char *problem = NULL;
    if (version > ENTRY_VERSION)
        problem = "a newer hotpatch wrote it";
    else if (!is_well_formed(*header))
        problem = DAMAGED;
    else if (version > 1 && !is_followed_by_checksum(stream, line, (size_t)length))
        problem = DAMAGED ": its header does not match its checksum";
    free(line);
    return problem;
}

static const char *read_patch(FILE *stream, const json_t *header, store_patch *patch) {
    char hash[SHA256_DIGEST_STRING_LENGTH];
    if (!read_rest(stream, PROTO_MAX_PATCH + 1, patch))
        return strerror(ENOMEM);
    return strcmp(SHA256Data(patch->bytes, patch->size, hash), call_string(header, "hash")) == 0
               ? NULL
               : "the patch in it does not match its hash";
}

/* A header of version 1 has no checksum, but all of it that decides which processes need the patch
 * can be derived from the patch again. */
static bool agrees_with_patch(const json_t *header, store_patch patch) {
    hotpatch *handle = NULL;
    const hotpatch_patch *contents = NULL;
    bool agrees = hp_succeeded(hotpatch_new(NULL, &handle)) &&
                  hp_succeeded(hotpatch_inspect(handle, call_string(header, "name"), patch.bytes,
                                                patch.size, &contents));
    json_t *facts = agrees ? encode_patch(contents) : NULL;
    for (size_t i = 0; agrees && i < HP_COUNT(patch_keys); i++)
        agrees = json_equal(json_object_get(header, patch_keys[i]),
                            json_object_get(facts, patch_keys[i]));
    json_decref(facts);
    hotpatch_free(handle);
    return agrees;
}

const char *entry_read(int directory, const char *file, json_t **header, store_patch *patch) {
    FILE *stream = open_stream(directory, file, O_RDONLY, "rb");
    if (!stream)
        return strerror(errno);
    json_t *fields = NULL;
    store_patch body = {0};
    const char *problem = entry_is_ours_alone(fileno(stream))
                              ? read_header(stream, &fields)
                              : "someone else owns it or may write to it";
    bool lacks_checksum = call_number(fields, "version") == 1;
    if (!problem && (patch || lacks_checksum))
        problem = read_patch(stream, fields, &body);
    /* Version 1 has no signature either. So with keys its patch may not be parsed, and is not used.
     */
    if (!problem && lacks_checksum && !keys_are_configured() && !agrees_with_patch(fields, body))
        problem = DAMAGED ": its header does not match the patch in it";
    fclose(stream);
    if (problem)
        json_decref(fields);
    else
        *header = fields;
    if (problem || !patch)
        free(body.bytes);
    else
        *patch = body;
    return problem;
}

static bool write_content(FILE *stream, const json_t *entry, store_patch patch) {
    json_t *header = json_pack("{s:i}", "version", ENTRY_VERSION);
    json_object_update_new(header, entry_describe(entry));
    json_object_set(header, "options", json_object_get(entry, "options"));
    json_object_set(header, "order", json_object_get(entry, "order"));
    json_object_set(header, "signature", json_object_get(entry, "signature"));
    char *text = json_dumps(header, JSON_COMPACT);
    char *line = NULL;
    int length = text ? asprintf(&line, "%s\n", text) : -1;
    json_decref(header);
    free(text);
    if (length < 0)
        return false;
    char checksum[SHA256_DIGEST_STRING_LENGTH];
    SHA256Data((const uint8_t *)line, (size_t)length, checksum);
    bool is_written = fprintf(stream, "%s%s\n", line, checksum) > 0 &&
                      fwrite(patch.bytes, 1, patch.size, stream) == patch.size &&
                      fflush(stream) == 0;
    free(line);
    return is_written;
}

bool entry_write(int directory, const char *file, const json_t *entry, store_patch patch) {
    unlinkat(directory, DRAFT, 0);
    FILE *stream = open_stream(directory, DRAFT, O_WRONLY | O_CREAT | O_EXCL, "wb");
    if (!stream)
        return false;
    /* Not every file system has attributes, and only the repair of a damaged entry needs it. */
    fsetxattr(fileno(stream), HASH_ATTRIBUTE, call_string(entry, "hash"), HASH_DIGITS, 0);
    bool is_written = write_content(stream, entry, patch) && fsync(fileno(stream)) == 0 &&
                      renameat(directory, DRAFT, directory, file) == 0 && fsync(directory) == 0;
    int error = errno;
    fclose(stream);
    if (!is_written)
        unlinkat(directory, DRAFT, 0);
    errno = error;
    return is_written;
}

json_t *entry_recover_hashes(int directory, const char *file) {
    static const char key[] = "\"hash\":\"";
    char hash[SHA256_DIGEST_STRING_LENGTH];
    store_patch content = {0};
    json_t *hashes = json_array();
    FILE *stream = open_stream(directory, file, O_RDONLY, "rb");
    if (!stream)
        return hashes;
    if (fgetxattr(fileno(stream), HASH_ATTRIBUTE, hash, HASH_DIGITS) == HASH_DIGITS)
        json_array_append_new(hashes, json_stringn(hash, HASH_DIGITS));
    if (read_rest(stream, 2 * PROTO_MAX_PATCH, &content)) {
        const char *end = (const char *)content.bytes + content.size;
        const char *field = memmem(content.bytes, content.size, key, strlen(key));
        const char *patch = memmem(content.bytes, content.size, ELFMAG, SELFMAG);
        if (field && (size_t)(end - field) >= strlen(key) + HASH_DIGITS)
            json_array_append_new(hashes, json_stringn(field + strlen(key), HASH_DIGITS));
        if (patch)
            json_array_append_new(hashes, json_string(SHA256Data((const uint8_t *)patch,
                                                                 (size_t)(end - patch), hash)));
    }
    free(content.bytes);
    fclose(stream);
    return hashes;
}
