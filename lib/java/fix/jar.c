#include "java/fix/jar.h"

#include "java/fix/libzip.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define VERSIONS "META-INF/versions/"

enum {
    MAX_NESTING = 3
};

typedef struct {
    hp_arena *arena;
    hp_jar *jar;
    uint64_t room; /* for unpacked bytes */
    hp_libzip libzip;
} unpacking;

/* One zip file among the nested ones. */
typedef struct {
    zip_t *zip;
    const char *prefix;
    int depth;
    bool is_multi_release;
} archive;

/* Spring Boot can put a launch script in front of a jar. */
bool hp_is_jar(const void *bytes, size_t size) {
    if (size >= 4 && (memcmp(bytes, "PK\3\4", 4) == 0 || memcmp(bytes, "PK\5\6", 4) == 0))
        return true;
    return size > 2 && memcmp(bytes, "#!", 2) == 0 && memmem(bytes, size, "PK\3\4", 4);
}

static bool is_named(const char *path, const char *pattern) {
    return fnmatch(pattern, path, FNM_CASEFOLD) == 0;
}

/* A zero follows the contents. */
static hp_error *unpack(unpacking *self, const archive *from, const zip_stat_t *status,
                        hp_arena *arena, hp_bytes *contents) {
    uint8_t *bytes = NULL;
    uint8_t surplus = 0;
    if (status->size > self->room)
        return hp_refuse("the jar unpacks to more than %lu MiB", HP_MAX_UNPACKED_JAR >> 20);
    self->room -= status->size;
    HP_NEW(arena, bytes, status->size + 1);
    zip_file_t *file = self->libzip.fopen_index(from->zip, status->index, 0);
    if (!file)
        return hp_refuse("%s%s in the jar cannot be unpacked: %s", from->prefix, status->name,
                         self->libzip.strerror(from->zip));
    /* libzip compares the checksum only when a read reaches the end of the entry. */
    bool is_whole = self->libzip.fread(file, bytes, status->size) == (zip_int64_t)status->size &&
                    self->libzip.fread(file, &surplus, 1) == 0;
    if (self->libzip.fclose(file) != 0 || !is_whole)
        return hp_refuse("%s%s in the jar is damaged", from->prefix, status->name);
    *contents = (hp_bytes){bytes, status->size};
    return NULL;
}

static hp_error *add_class(unpacking *self, hp_jar_class class) {
    HP_SCRATCH(scratch);
    hp_class parsed;
    hp_error *error = hp_class_read(&scratch, class.contents, &parsed);
    if (error)
        return *class.path ? hp_explain(error, "%s", class.path) : error;
    class.name = hp_format(self->arena, "%s", parsed.name);
    HP_PUSH(self->arena, &self->jar->classes, class);
    return NULL;
}

/* The JVM ignores META-INF/versions unless the manifest asks for it. */
static hp_error *read_manifest(unpacking *self, archive *from) {
    HP_SCRATCH(scratch);
    zip_stat_t status;
    hp_bytes text = {(const uint8_t *)"", 0};
    if (self->libzip.stat(from->zip, "META-INF/MANIFEST.MF", ZIP_FL_NOCASE, &status) != 0)
        return NULL;
    HP_TRY(unpack(self, from, &status, &scratch, &text));
    from->is_multi_release =
        strcasestr(hp_format(&scratch, "\n%s", (const char *)text.bytes), "\nMulti-Release: true");
    return hp_arena_check(&scratch);
}

static zip_t *open_zip(const unpacking *self, hp_bytes file) {
    zip_source_t *source = self->libzip.source_buffer_create(file.bytes, file.size, 0, NULL);
    zip_t *zip = source ? self->libzip.open_from_source(source, ZIP_RDONLY, NULL) : NULL;
    if (!zip)
        self->libzip.source_free(source);
    return zip;
}

static hp_error *read_archive(unpacking *self, hp_bytes file, const char *prefix, int depth);

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static hp_error *read_entry(unpacking *self, const archive *from, const zip_stat_t *status) {
    HP_SCRATCH(scratch);
    const char *name = status->name;
    const char *versions = strstr(name, VERSIONS);
    hp_jar_class class = {.path = hp_format(self->arena, "%s%s", from->prefix, name)};
    if (versions && !from->is_multi_release && !from->depth && is_named(name, "*.class"))
        self->jar->has_ignored_versions = true;
    /* module-info and package-info have no code, and macOS packs a ._NAME beside each file. */
    if (is_named(name, "*-info.class") || is_named(name, "*/") || is_named(basename(name), "._*") ||
        (versions && !from->is_multi_release))
        return NULL;
    if (is_named(name, "*.[ejwr]ar") && status->size) {
        HP_TRY(unpack(self, from, status, &scratch, &class.contents));
        return read_archive(self, class.contents, hp_format(self->arena, "%s!", class.path),
                            from->depth + 1);
    }
    if (!is_named(name, "*.class")) {
        HP_PUSH(self->arena, &self->jar->resources,
                (hp_jar_resource){class.path + strlen(from->prefix), status->crc});
        return hp_arena_check(self->arena);
    }
    class.release = versions ? (uint32_t)strtoul(versions + strlen(VERSIONS), NULL, 10) : 0;
    HP_TRY(unpack(self, from, status, self->arena, &class.contents));
    return add_class(self, class);
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static hp_error *read_archive(unpacking *self, hp_bytes file, const char *prefix, int depth) {
    archive from = {NULL, prefix, .depth = depth};
    if (depth > MAX_NESTING)
        return hp_refuse("%s lies more than %d jars deep", prefix, MAX_NESTING);
    HP_TRY(hp_load_libzip(&self->libzip));
    /* A jar's offsets may or may not count a launch script before it. */
    const uint8_t *start = memmem(file.bytes, file.size, "PK\3\4", 4);
    from.zip = open_zip(self, file);
    if (!from.zip && start && start != file.bytes)
        from.zip = open_zip(self, (hp_bytes){start, file.size - (size_t)(start - file.bytes)});
    if (!from.zip)
        return hp_refuse("the jar %s%sis cut short or damaged", prefix, *prefix ? " " : "");
    hp_error *error = read_manifest(self, &from);
    for (zip_int64_t i = 0; !error && i < self->libzip.get_num_entries(from.zip, 0); i++) {
        zip_stat_t status;
        error = self->libzip.stat_index(from.zip, (zip_uint64_t)i, ZIP_FL_ENC_RAW, &status) == 0
                    ? read_entry(self, &from, &status)
                    : hp_refuse("the jar is damaged: %s", self->libzip.strerror(from.zip));
    }
    self->libzip.discard(from.zip); /* and its source */
    return error;
}

static int compare_classes(const void *left, const void *right) {
    const hp_jar_class *a = left;
    const hp_jar_class *b = right;
    int order = strcmp(a->name, b->name);
    order = order ? order : hp_compare(b->release, a->release);
    return order ? order : strcmp(a->path, b->path);
}

static bool begins_with(const char *path, const char *start) {
    return strncmp(path, start, strlen(start)) == 0;
}

static bool has_copy_in(const hp_jar_class *first, const hp_jar_class *end, const char *folder) {
    HP_SCRATCH(scratch);
    const char *path = hp_format(&scratch, "%s%s.class", folder, first->name);
    while (first < end && strcmp(first->path, path) != 0)
        first++;
    return first < end;
}

/* An application's own classes come before those of its libraries, and no loader finds a stray copy
 * beside the one whose path is its name. */
static void drop_shadowed(hp_jar *jar) {
    const hp_jar_class *last = jar->classes.items + jar->classes.count;
    size_t kept = 0;
    for (const hp_jar_class *class = jar->classes.items, *end = class; class < last;) {
        while (end < last && strcmp(end->name, class->name) == 0)
            end++;
        bool is_in_war = has_copy_in(class, end, "WEB-INF/classes/");
        bool is_in_boot = has_copy_in(class, end, "BOOT-INF/classes/");
        bool is_at_root = has_copy_in(class, end, "");
        for (; class < end; class ++) {
            const char *path = class->path;
            bool is_stray = !strchr(path, '!') && !strstr(path, "-INF/") &&
                            strlen(path) != strlen(class->name) + strlen(".class");
            if (!(is_in_war && begins_with(path, "WEB-INF/lib/")) &&
                !(is_in_boot && begins_with(path, "BOOT-INF/lib/")) && !(is_at_root && is_stray))
                jar->classes.items[kept++] = *class;
        }
    }
    jar->classes.count = kept;
}

hp_error *hp_jar_read(hp_arena *arena, hp_bytes file, hp_jar *jar) {
    unpacking self = {arena, jar, .room = HP_MAX_UNPACKED_JAR};
    *jar = (hp_jar){0};
    HP_TRY(hp_is_class_file(file.bytes, file.size)
               ? add_class(&self, (hp_jar_class){.path = "", .contents = file})
               : read_archive(&self, file, "", 0));
    if (!jar->classes.count)
        return hp_refuse("the jar holds no class%s",
                         jar->has_ignored_versions ? "; " HP_IGNORED_VERSIONS : "");
    HP_SORT(&jar->classes, compare_classes);
    drop_shadowed(jar);
    return hp_arena_check(arena);
}

hp_error *hp_jar_select(hp_arena *arena, const hp_jar *jar, uint32_t release, hp_jar_view *view) {
    const hp_jar_class *last = NULL;
    HP_EACH (class, &jar->classes) {
        bool is_namesake = last && strcmp(last->name, class->name) == 0;
        if (class->release > release ||
            (is_namesake &&
             (class->release != last->release || hp_bytes_equal(last->contents, class->contents))))
            continue;
        HP_PUSH(arena, view, last = class);
    }
    return NULL;
}

size_t hp_jar_find(const hp_jar_view *view, const char *name) {
    size_t low = 0;
    for (size_t high = view->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(view->items[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < view->count && strcmp(view->items[low]->name, name) == 0 ? low : view->count;
}
