#include "api/provenance.h"

#include "elf/machine.h"
#include "java/patch/format.h"
#include "patch/request/bundle.h"

/* A patch from plain `cc` names its compiler too. */
static hp_error *read_object(hp_arena *arena, const hp_object *object, hp_provenance *found) {
    HP_EACH (section, &object->sections) {
        if (section->bytes && strcmp(section->name, HP_PROVENANCE_SECTION) == 0)
            HP_TRY(hp_provenance_read(arena, section->bytes, section->size, found));
        if (section->bytes && strcmp(section->name, ".comment") == 0)
            HP_TRY(hp_split_texts(arena, section->bytes, section->size, &found->compilers));
    }
    return NULL;
}

hp_error *hp_provenance_of(hp_arena *arena, const void *file, size_t size, hp_provenance *found) {
    hp_java_patch java;
    hp_bundle bundle;
    *found = (hp_provenance){0};
    if (hp_is_java_patch_file(file, size)) {
        HP_TRY(hp_java_file_decode(arena, (hp_bytes){file, size}, &java));
        HP_TRY(hp_provenance_read(arena, java.provenance.bytes, java.provenance.size, found));
    } else if (hp_succeeded(hp_bundle_read(arena, NULL, file, size, &bundle))) {
        HP_EACH (patch, &bundle)
            HP_TRY(read_object(arena, patch->object, found));
    }
    hp_provenance_tidy(found);
    return hp_arena_check(arena);
}

static const hp_object *first_object(hp_arena *arena, const void *file, size_t size) {
    hp_bundle bundle;
    return hp_succeeded(hp_bundle_read(arena, NULL, file, size, &bundle)) ? bundle.items->object
                                                                          : NULL;
}

const char *hp_architecture_of(const void *file, size_t size) {
    HP_SCRATCH(scratch);
    const hp_object *object = first_object(&scratch, file, size);
    return object ? hp_machine_name(hp_machine_of(object)) : NULL;
}

hp_error *hp_check_architecture(const void *file, size_t size) {
    HP_SCRATCH(scratch);
    return hp_refuse_foreign(first_object(&scratch, file, size));
}
