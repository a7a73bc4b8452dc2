#include "java/request.h"

#include "base/patch_id.h"
#include "java/jar.h"

#include <string.h>

enum {
    MAX_EDITS = 1000
};

bool hp_is_java_patch(const void *bytes, size_t size) {
    return hp_is_class_file(bytes, size) || hp_is_jar(bytes, size);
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

static hp_error *add_jar(hp_arena *arena, hp_bytes file, hp_java_patch *patch) {
    hp_jar_entries entries = {0};
    HP_TRY(hp_jar_read_classes(arena, file, &entries));
    HP_EACH (entry, &entries) {
        hp_error *error = add_class(arena, entry->contents, patch);
        if (error)
            return hp_explain(error, "%s", entry->path);
    }
    return patch->edits.count ? NULL : hp_refuse("the jar holds no class");
}

hp_error *hp_java_patch_from_file(hp_arena *arena, const char *name, hp_bytes file,
                                  hp_java_patch *patch) {
    *patch = (hp_java_patch){.name = hp_format(arena, "%s", name ? name : "patch")};
    if (file.size > HOTPATCH_MAX_PATCH_SIZE)
        return hp_refuse("a patch may have %u MiB at most", HOTPATCH_MAX_PATCH_SIZE >> 20);
    hp_hash(file.bytes, file.size, patch->hash);
    return (hp_is_jar(file.bytes, file.size) ? add_jar : add_class)(arena, file, patch);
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
