/* The target as it was linked again from its source, which gives it symbols. */
#pragma once

#include "arch/linked.h"
#include "client/builder/objects/unit.h"
#include "elf/symtab.h"

/* Each compiled object's file symbol is renamed to this and a hash: its mark. */
#define HP_MARK_PREFIX "hotpatch-unit-"

typedef struct {
    hp_range range; /* in the rebuild */
    const char *name;
    uint64_t flags;
    const uint8_t *bytes; /* NULL for zeros */
    hp_range there;       /* in the target */
    const uint8_t *bytes_there;
    bool is_rearranged; /* its constants are in other places, as a longer __FILE__ causes */
} hp_linked_section;

typedef struct {
    uint64_t address, there;
} hp_correspondence;

typedef struct {
    hp_image *image;
    const hp_image *target;
    bool is_library;
    hp_symtab symtab;
    hp_imports imports;
    hp_strings files;     /* of its file symbols; sorted */
    hp_strings undefined; /* left to the dynamic linker; sorted */
    hp_strings wanted; /* names that its units use and it does not define; the caller sorts them */
    HP_VECTOR(hp_linked_section) sections;
    HP_VECTOR(hp_correspondence) constants; /* addresses of constants, learnt from matching code */
    const char *warning;                    /* about a difference that does no harm, or NULL */
} hp_rebuild;

hp_surroundings hp_surroundings_in(const hp_image *image);
hp_error *hp_rebuild_read(hp_image *image, hp_rebuild *rebuild);
/* Refuses unless the code is the target's, with the first difference. */
hp_error *hp_rebuild_check(hp_rebuild *rebuild, hp_decoder *decoder, const hp_image *target);
/* For a target that is compared as it is, and so is its own rebuild. */
void hp_rebuild_is_target(hp_rebuild *rebuild);
/* Always a refusal: says whether compiler, flags or source differ. `compiled` names, sorted, the
 * functions that came from the source rather than from a library. */
hp_error *hp_rebuild_explain(hp_rebuild *rebuild, hp_decoder *decoder, const hp_strings *compiled,
                             const char *symptom);

/* Marks the unit's globals as such. Linkers other than GNU ld list a hidden global among some
 * file's statics. */
void hp_rebuild_note_globals(hp_rebuild *rebuild, const hp_unit *unit);
hp_error *hp_rebuild_note_wanted(hp_rebuild *rebuild, const hp_unit *unit);
/* `mark` is that of a static's unit, or NULL for a global. NULL if it was not linked in. */
const hp_symbol *hp_rebuild_find(const hp_rebuild *rebuild, const char *mark, const char *name);
/* NULL unless the dynamic linker fills a slot for the name. */
const hp_import *hp_rebuild_import(const hp_rebuild *rebuild, const char *name);
/* Translates the start of a range of the rebuild into an address of the target. */
hp_error *hp_rebuild_locate(const hp_rebuild *rebuild, hp_range range, const char *name,
                            uint64_t *address);
