/* The target as it was linked again from its source, which gives it symbols. */
#pragma once

#include "client/builder/compare/unit.h"
#include "elf/symtab.h"

/* What the marks of units begin with. */
#define HP_MARK_PREFIX "hotpatch-unit-"

typedef struct {
    hp_range range; /* in the rebuild */
    const char *name;
    uint64_t flags;
    const uint8_t *bytes; /* NULL for zeros */
    hp_range there;       /* in the target */
    const uint8_t *bytes_there;
    bool is_rearranged; /* constants that lie differently, as a longer __FILE__ makes them */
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
    hp_strings wanted;    /* what its units take from elsewhere; the caller sorts it */
    HP_VECTOR(hp_linked_section) sections;
    HP_VECTOR(hp_correspondence) constants; /* as the code of both refers to them */
    const char *warning;                    /* about a difference that does no harm, or NULL */
} hp_rebuild;

hp_error *hp_rebuild_read(hp_image *image, hp_rebuild *rebuild);
/* Refuses unless the code is the target's, with the first difference. */
hp_error *hp_rebuild_check(hp_rebuild *rebuild, hp_decoder *decoder, const hp_image *target);
/* Why two builds differ, as far as they show it. `compiled` are the functions that
 * came from the source rather than from a library; sorted. */
hp_error *hp_rebuild_explain(hp_rebuild *rebuild, const hp_strings *compiled, const char *symptom);

/* Linkers other than GNU ld list a global that they have made local among some file's statics. */
void hp_rebuild_note_globals(hp_rebuild *rebuild, const hp_unit *unit);
hp_error *hp_rebuild_note_wanted(hp_rebuild *rebuild, const hp_unit *unit);
/* `mark` is that of a static's unit, or NULL for a global. NULL if it was not linked in. */
const hp_symbol *hp_rebuild_find(const hp_rebuild *rebuild, const char *mark, const char *name);
/* NULL unless the dynamic linker fills a slot for the name. */
const hp_import *hp_rebuild_import(const hp_rebuild *rebuild, const char *name);
/* Where the target has what the rebuild has in this range. */
hp_error *hp_rebuild_locate(const hp_rebuild *rebuild, hp_range range, const char *name,
                            uint64_t *address);

/* For vectors of strings. */
int hp_compare_texts(const void *a, const void *b);
bool hp_is_among(const hp_strings *sorted, const char *text);
