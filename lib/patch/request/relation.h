/* How two patches for one build stand to each other. A patch that comes from comparing two builds
 * replaces whole functions with code that has its own fixes and no others. So it cannot be stacked
 * on another such patch, as one that was written by hand can. */
#pragma once

#include "base/arena.h"

/* The marks of a patch are these sets of short hashes, which the builder chooses. */
typedef enum {
    HP_MARKS_OF_FIXES,     /* one for each fix */
    HP_MARKS_OF_CHANGES,   /* one for each line that all of them together change */
    HP_MARKS_OF_EDITED,    /* the source functions, macros and tables that they edit */
    HP_MARKS_OF_COPIED,    /* the functions whose code it has, inlined or not, and names it uses */
    HP_MARKS_OF_UPDATE,    /* if it was made from a newer build, the whole ID of that build */
    HP_MARKS_OF_VARIABLES, /* the variables that an update adds */
    HP_MARKS_OF_TYPES,     /* the layouts and enumerators that it adds */
    HP_MARKS_OF_CONSTRUCTORS, /* the code of those that it adds */
    HP_MARK_SETS
} hp_mark_set;

/* `upgrade` names the patch for a module with this and the module's name. */
#define HP_UPGRADE_PREFIX "upgrade-"

/* Sorts the sets, and joins them into the text that patch files and records hold. */
const char *hp_join_marks(hp_arena *arena, hp_strings sets[HP_MARK_SETS]);
/* Whether a patch with the marks `outer` has all the fixes of one with `inner`. Either may be NULL.
 */
bool hp_marks_contain(const char *outer, const char *inner);
/* Whether a patch with these marks was made from the newer build with this ID. */
bool hp_marks_lead_to(const char *marks, const char *build_id);
/* Whether the patch was made from a newer build, by `upgrade` or by hand. */
bool hp_is_update(const hotpatch_patch *patch);
/* Why the newer update cannot go on with the state that the older has built up; or NULL. These two
 * take marks, which may be NULL. */
const char *hp_state_conflict(const char *newer, const char *older);
/* Whether both updates add constructors, and the very same. */
bool hp_have_same_constructors(const char *one, const char *other);
/* Whether `upgrade` has made the patch. */
bool hp_is_upgrade(const hotpatch_patch *patch);

typedef enum {
    HP_INDEPENDENT,
    HP_SUPERSEDES,   /* the newer patch has every fix of the older */
    HP_IS_CONTAINED, /* the older has every fix of the newer, and more */
    HP_HIDES,        /* with both applied, code would run that lacks the fix of one */
} hp_relation;

/* Neither may be a bundle: compare their `modules`. */
hp_relation hp_relate(const hotpatch_patch *newer, const hotpatch_patch *older);
/* Says why the newer patch hides the older, and what to do. */
const char *hp_explain_hiding(hp_arena *arena, const hotpatch_patch *newer,
                              const hotpatch_patch *older);
