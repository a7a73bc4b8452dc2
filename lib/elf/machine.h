/* A patch for another architecture can be read, so that it can be inspected and installed in a
 * mixed fleet. Nothing may link it. */
#pragma once

#include "elf/object.h"

#include <string.h>

static inline unsigned hp_machine_of(const hp_object *object) {
    Elf64_Ehdr header;
    memcpy(&header, object->file, sizeof header);
    return header.e_machine;
}

static inline bool hp_is_foreign(const hp_object *object) {
    return hp_machine_of(object) != HP_MACHINE;
}

static inline hp_error *hp_refuse_foreign(const hp_object *object) {
    return object && hp_is_foreign(object)
               ? hp_refuse("the patch is for another architecture (%s), not for " HP_MACHINE_NAME,
                           hp_machine_name(hp_machine_of(object)))
               : NULL;
}
