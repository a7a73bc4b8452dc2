/* Whole files and directory trees. */
#pragma once

#include "base/buffer.h"
#include "client/builder/support/strings.h"
#include "elf/image.h"

#include <sha2.h>

/* A NUL follows the contents, and is not counted. */
hp_error *file_read(hp_arena *arena, const char *path, hp_buffer *contents);
hp_error *file_read_up_to(hp_arena *arena, const char *path, uint64_t limit, hp_buffer *contents);
/* The file appears whole, or stays as it was. */
hp_error *file_write(const char *path, const void *bytes, size_t size);
hp_error *file_copy(const char *from, const char *to);
hp_error *file_open_image(hp_arena *arena, const char *path, hp_image **image);
bool file_exists(const char *path);

/* Strings, each followed by a NUL. */
hp_error *file_write_list(const char *path, const hp_strings *list);
hp_error *file_read_list(hp_arena *arena, const char *path, hp_strings *list);

hp_error *directory_make(const char *path);
/* The paths of all files beneath it, relative to it and sorted. */
hp_error *directory_list(hp_arena *arena, const char *path, hp_strings *files);
void directory_remove(const char *path);
/* For absolute paths without symbolic links. */
bool path_is_within(const char *path, const char *directory);

void hash_text(SHA2_CTX *hash, const char *text);
const char *hash_finish(hp_arena *arena, SHA2_CTX *hash);
/* A short hash of the text, for the marks of a patch. */
const char *mark_of(hp_arena *arena, const char *text);
