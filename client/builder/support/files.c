#include "client/builder/support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_FILE_SIZE (UINT64_C(4) << 30)

hp_error *file_read(hp_arena *arena, const char *path, hp_buffer *contents) {
    return file_read_up_to(arena, path, MAX_FILE_SIZE, contents);
}

hp_error *file_read_up_to(hp_arena *arena, const char *path, uint64_t limit, hp_buffer *contents) {
    HP_SCRATCH(scratch);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return hp_fail_errno("cannot read %s", path);
    HP_TRY(hp_defer_close(&scratch, fd));
    *contents = (hp_buffer){.arena = arena};
    char chunk[65536];
    for (ssize_t count = 0; (count = read(fd, chunk, sizeof chunk)) != 0;) {
        if (count < 0)
            return hp_fail_errno("cannot read %s", path);
        hp_put(contents, chunk, (size_t)count);
        HP_TRY(hp_arena_check(arena));
        if (contents->size > limit)
            return hp_refuse("%s is larger than %zu MiB", path, (size_t)(limit >> 20));
    }
    contents->size = hp_put(contents, NULL, 1);
    return hp_arena_check(arena);
}

hp_error *file_write(const char *path, const void *bytes, size_t size) {
    HP_SCRATCH(scratch);
    const char *draft =
        hp_format(&scratch, "%.*s.hotpatch-%d", (int)(basename(path) - path), path, getpid());
    FILE *file = fopen(draft, "we");
    if (!file)
        return hp_fail_errno("cannot write %s", path);
    bool is_written = !size || fwrite(bytes, size, 1, file) == 1;
    if (fclose(file) == 0 && is_written && rename(draft, path) == 0)
        return NULL;
    hp_error *error = hp_fail_errno("cannot write %s", path);
    unlink(draft);
    return error;
}

hp_error *file_copy(const char *from, const char *to) {
    HP_SCRATCH(scratch);
    hp_buffer contents = {0};
    HP_TRY(file_read(&scratch, from, &contents));
    return file_write(to, contents.bytes, contents.size);
}

hp_error *file_open_image(hp_arena *arena, const char *path, hp_image **image) {
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return hp_fail_errno("cannot read %s", path);
    hp_error *error = fstat(fd, &status) == 0 && S_ISREG(status.st_mode)
                          ? hp_image_open(arena, fd, image)
                          : hp_refuse("it is not a file");
    close(fd);
    return error ? hp_explain(error, "cannot use %s", path) : NULL;
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

hp_error *file_write_list(const char *path, const hp_strings *list) {
    HP_SCRATCH(scratch);
    hp_buffer all = {.arena = &scratch};
    HP_EACH (text, list)
        hp_put(&all, *text, strlen(*text) + 1);
    HP_TRY(hp_arena_check(&scratch));
    return file_write(path, all.bytes, all.size);
}

hp_error *file_read_list(hp_arena *arena, const char *path, hp_strings *list) {
    hp_buffer all = {0};
    HP_TRY(file_read(arena, path, &all));
    for (size_t at = 0; at < all.size; at += strlen((const char *)all.bytes + at) + 1)
        HP_PUSH(arena, list, (const char *)all.bytes + at);
    return NULL;
}

hp_error *directory_make(const char *path) {
    return mkdir(path, 0777) == 0 || errno == EEXIST ? NULL
                                                     : hp_fail_errno("cannot create %s", path);
}

static FTS *walk(const char *path) {
    return fts_open((char *const[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV,
                    NULL);
}

static void end_walk(void *tree) {
    fts_close(tree);
}

hp_error *directory_list(hp_arena *arena, const char *path, hp_strings *files) {
    HP_SCRATCH(scratch);
    FTS *tree = walk(path);
    if (!tree)
        return hp_fail_errno("cannot read %s", path);
    HP_TRY(hp_defer(&scratch, end_walk, tree));
    for (const FTSENT *entry = NULL; (entry = fts_read(tree));)
        if (entry->fts_info == FTS_F)
            HP_PUSH(arena, files, hp_format(arena, "%s", entry->fts_path + strlen(path) + 1));
    HP_SORT(files, hp_compare_texts);
    return NULL;
}

void directory_remove(const char *path) {
    FTS *tree = walk(path);
    for (const FTSENT *entry = NULL; tree && (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_D)
            chmod(entry->fts_path, S_IRWXU);
        else
            remove(entry->fts_path);
    }
    if (tree)
        fts_close(tree);
}

bool path_is_within(const char *path, const char *directory) {
    size_t length = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
    return strncmp(path, directory, length) == 0 && (path[length] == '/' || !path[length]);
}

void hash_text(SHA2_CTX *hash, const char *text) {
    SHA256Update(hash, (const uint8_t *)text, strlen(text) + 1);
}

const char *hash_finish(hp_arena *arena, SHA2_CTX *hash) {
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256Final(digest, hash);
    return hp_hex(arena, digest, sizeof digest / 2, "");
}

const char *mark_of(hp_arena *arena, const char *text) {
    const int digits = 16;
    SHA2_CTX hash;
    SHA256Init(&hash);
    hash_text(&hash, text);
    return hp_format(arena, "%.*s", digits, hash_finish(arena, &hash));
}
