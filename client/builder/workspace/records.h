/* What one build of the user's compiled and linked. */
#pragma once

#include "client/builder/objects/rebuild.h"
#include "client/builder/workspace/compiler.h"
#include "client/builder/workspace/foreign.h"
#include "client/builder/workspace/workspace.h"

typedef struct {
    const char *path; /* where the build put it */
    const char *kept;
    hp_strings flags; /* for the linker; sorted */
} linked_file;

typedef struct {
    const char *directory;
    foreign_objects foreign;      /* sorted by hash */
    HP_VECTOR(compilation) units; /* sorted by key */
    HP_VECTOR(linked_file) links; /* sorted by path */
    /* The linked file that corresponds to the target. */
    const char *path;
    hp_strings link_flags;
    hp_rebuild rebuild;
} build_records;

/* The build must still be on the stage. */
hp_error *records_read(const workspace *space, const char *name, build_records *records);
/* Refuses unless one of the linked files has the target's code. */
hp_error *records_find_target(const workspace *space, hp_decoder *decoder, build_records *records);
/* Takes as this build's target the file with the same path as in `first`. */
hp_error *records_follow_target(const workspace *space, const build_records *first,
                                build_records *records);

const compilation *records_unit(const build_records *records, const char *key);
const char *unit_mark(hp_arena *arena, const compilation *unit);
bool records_link_unit(const build_records *records, const compilation *unit);
/* Reads the unit's object as the user's build made it. */
hp_error *unit_read_object(const workspace *space, hp_arena *arena, const compilation *unit,
                           hp_unit *object);
/* The path of the unit's source, relative to the tree. */
const char *unit_name(const workspace *space, const compilation *unit);
