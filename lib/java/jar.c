#include "java/jar.h"

#include <fnmatch.h>
#include <string.h>
#include <zip.h>

bool hp_is_jar(const void *bytes, size_t size) {
    return size >= 4 && (memcmp(bytes, "PK\3\4", 4) == 0 || memcmp(bytes, "PK\5\6", 4) == 0);
}

/* module-info and package-info have no code, and macOS packs a ._NAME beside each file. */
static bool names_class(const char *path) {
    return fnmatch("*.class", path, 0) == 0 && fnmatch("*-info.class", path, 0) != 0 &&
           strncmp(basename(path), "._", 2) != 0;
}

static hp_error *unpack(hp_arena *arena, zip_t *jar, const zip_stat_t *status,
                        hp_jar_entries *entries) {
    uint8_t *bytes = NULL;
    uint8_t surplus = 0;
    HP_NEW(arena, bytes, status->size);
    zip_file_t *file = zip_fopen_index(jar, status->index, 0);
    if (!file)
        return hp_refuse("%s in the jar cannot be unpacked: %s", status->name, zip_strerror(jar));
    /* libzip compares the checksum only when a read reaches the end of the entry. */
    bool is_whole = zip_fread(file, bytes, status->size) == (zip_int64_t)status->size &&
                    zip_fread(file, &surplus, 1) == 0;
    if (zip_fclose(file) != 0 || !is_whole)
        return hp_refuse("%s in the jar is damaged", status->name);
    HP_PUSH(arena, entries,
            (hp_jar_entry){hp_format(arena, "%s", status->name), {bytes, status->size}});
    return NULL;
}

static hp_error *unpack_classes(hp_arena *arena, zip_t *jar, hp_jar_entries *entries) {
    uint64_t room = HOTPATCH_MAX_PATCH_SIZE;
    zip_int64_t count = zip_get_num_entries(jar, 0);
    for (zip_int64_t i = 0; i < count; i++) {
        zip_stat_t status;
        if (zip_stat_index(jar, (zip_uint64_t)i, ZIP_FL_ENC_RAW, &status) != 0)
            return hp_refuse("the jar is damaged: %s", zip_strerror(jar));
        if (!names_class(status.name))
            continue;
        if (status.size > room)
            return hp_refuse("the jar's classes have more than %u MiB",
                             HOTPATCH_MAX_PATCH_SIZE >> 20);
        room -= status.size;
        HP_TRY(unpack(arena, jar, &status, entries));
    }
    return NULL;
}

hp_error *hp_jar_read_classes(hp_arena *arena, hp_bytes file, hp_jar_entries *entries) {
    zip_source_t *source = zip_source_buffer_create(file.bytes, file.size, 0, NULL);
    if (!source)
        return hp_out_of_memory();
    zip_t *jar = zip_open_from_source(source, ZIP_RDONLY, NULL);
    if (!jar) {
        zip_source_free(source);
        return hp_refuse("the jar is cut short or damaged");
    }
    hp_error *error = unpack_classes(arena, jar, entries);
    zip_discard(jar); /* and its source */
    return error;
}
