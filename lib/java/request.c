#include "java/request.h"

#include "base/patch_id.h"

#include <fnmatch.h>
#include <minizip/unzip.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAX_EDITS = 1000
};

static bool is_jar(const void *bytes, size_t size) {
    return size >= 4 && (memcmp(bytes, "PK\3\4", 4) == 0 || memcmp(bytes, "PK\5\6", 4) == 0);
}

bool hp_is_java_patch(const void *bytes, size_t size) {
    return hp_is_class_file(bytes, size) || is_jar(bytes, size);
}

static hp_error *add_class(hp_arena *arena, hp_bytes file, hp_java_patch *patch) {
    hp_class class;
    HP_TRY(hp_class_read(arena, file, &class));
    if (patch->edits.count == MAX_EDITS)
        return hp_refuse("a jar may have %d classes at most; pack only those that have changed",
                         MAX_EDITS);
    HP_EACH (other, &patch->edits)
        if (strcmp(other->from.class_name, class.name) == 0)
            return hp_refuse("the jar has %s twice; keep the one for this JVM",
                             hp_java_dotted(arena, class.name));
    HP_PUSH(arena, &patch->edits, (hp_java_edit){{class.name, "", ""}, .class_file = file});
    return NULL;
}

static hp_error *add_member(hp_arena *arena, unzFile jar, size_t *room, hp_java_patch *patch) {
    char path[1024] = "";
    unz_file_info64 info;
    uint8_t *bytes = NULL;
    if (unzGetCurrentFileInfo64(jar, &info, path, sizeof path - 1, NULL, 0, NULL, 0) != UNZ_OK)
        return hp_refuse("the jar is damaged");
    /* Archives from macOS carry a ._Name beside each file. */
    if (fnmatch("*.class", path, 0) != 0 || fnmatch("*-info.class", path, 0) == 0 ||
        strncmp(basename(path), "._", 2) == 0)
        return NULL;
    if (info.uncompressed_size > *room)
        return hp_refuse("the jar's classes have more than %u MiB", HOTPATCH_MAX_PATCH_SIZE >> 20);
    unsigned size = (unsigned)info.uncompressed_size;
    *room -= size;
    HP_NEW(arena, bytes, size);
    if (unzOpenCurrentFile(jar) != UNZ_OK || unzReadCurrentFile(jar, bytes, size) != (int)size ||
        unzCloseCurrentFile(jar) != UNZ_OK)
        return hp_refuse("%s in the jar is damaged", path);
    hp_error *error = add_class(arena, (hp_bytes){bytes, size}, patch);
    return error ? hp_explain(error, "%s", path) : NULL;
}

static void close_jar(void *jar) {
    unzClose(jar);
}

static hp_error *add_jar(hp_arena *arena, hp_bytes file, hp_java_patch *patch) {
    HP_SCRATCH(scratch);
    size_t room = HOTPATCH_MAX_PATCH_SIZE;
    int fd = memfd_create("jar", MFD_CLOEXEC); /* minizip reads files only */
    if (fd < 0)
        return hp_fail_errno("cannot unpack the jar");
    HP_TRY(hp_defer_close(&scratch, fd));
    if (write(fd, file.bytes, file.size) != (ssize_t)file.size)
        return hp_fail_errno("cannot unpack the jar");
    unzFile jar = unzOpen64(hp_format(&scratch, "/proc/self/fd/%d", fd));
    if (!jar)
        return hp_refuse("the jar is empty, cut short or damaged");
    HP_TRY(hp_defer(&scratch, close_jar, jar));
    int status = unzGoToFirstFile(jar);
    for (; status == UNZ_OK; status = unzGoToNextFile(jar))
        HP_TRY(add_member(arena, jar, &room, patch));
    if (status != UNZ_END_OF_LIST_OF_FILE)
        return hp_refuse("the jar is damaged");
    return patch->edits.count ? NULL : hp_refuse("the jar holds no class");
}

hp_error *hp_java_patch_from_file(hp_arena *arena, const char *name, hp_bytes file,
                                  hp_java_patch *patch) {
    *patch = (hp_java_patch){.name = hp_format(arena, "%s", name ? name : "patch")};
    if (file.size > HOTPATCH_MAX_PATCH_SIZE)
        return hp_refuse("a patch may have %u MiB at most", HOTPATCH_MAX_PATCH_SIZE >> 20);
    hp_hash(file.bytes, file.size, patch->hash);
    return (is_jar(file.bytes, file.size) ? add_jar : add_class)(arena, file, patch);
}

bool hp_has_java_edits(const hotpatch_edit *edits, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (hp_is_java_place(edits[i].site) || hp_is_java_place(edits[i].value))
            return true;
    return false;
}

hp_error *hp_java_patch_from_edits(hp_arena *arena, const char *name, const hotpatch_edit *edits,
                                   size_t count, hp_java_patch *patch) {
    *patch = (hp_java_patch){0};
    if (count > MAX_EDITS)
        return hp_refuse("a change may redirect %d Java methods at most", MAX_EDITS);
    for (size_t i = 0; i < count; i++) {
        hp_java_edit edit = {0};
        if (!hp_is_java_place(edits[i].site) || !hp_is_java_place(edits[i].value))
            return hp_refuse(
                "%s cannot be redirected to %s in this command: a Java method goes only to "
                "another, "
                "both written as java:CLASS.METHOD, and native code takes a command of its own",
                edits[i].site, edits[i].value);
        if (edits[i].expect)
            return hp_refuse("--expect does not apply to Java methods");
        HP_TRY(hp_parse_java_place(arena, edits[i].site, &edit.from));
        HP_TRY(hp_parse_java_place(arena, edits[i].value, &edit.forwarding.to));
        if (i == 0)
            patch->name = name ? hp_format(arena, "%s", name)
                               : hp_format(arena, "%.*s", HP_MAX_NAME_LENGTH,
                                           hp_java_place(arena, &edit.from));
        HP_PUSH(arena, &patch->edits, edit);
    }
    return NULL;
}
