/* One kind of code that can be patched. The public functions know only this interface, so a new
 * kind needs a table of these operations and a row in lib/api/backends.c.
 *
 * All back ends share one session, one lock on the process and one space of names. Each commits on
 * its own: no change spans two of them. */
#pragma once

#include "commit/session.h"

#include <hotpatch/view.h>

/* A patch as the caller gave it. */
typedef struct {
    enum {
        HP_FROM_FILE,
        HP_FROM_REDIRECT,
        HP_FROM_SET
    } origin;
    const char *name; /* may be NULL; a file can name itself */
    const void *file;
    size_t file_size;
    const hotpatch_edit *edits;
    size_t edit_count;
    const void *classes; /* that a Java redirect brings along */
    size_t classes_size;
    /* Edits that were read from a file have that `file` too, and are pinned. */
    const char *module, *build_id;
} hp_patch_input;

typedef struct {
    const char *name;
    void *contents; /* of a type that only the back end knows */
} hp_parsed_patch;

/* A patch that the process holds, according to the records in its memory. */
typedef struct {
    const char *name;
    const char *hash; /* in hex */
    bool is_applied;  /* false while an apply is under way, or was cut short */
    bool is_waiting;  /* no class that it is for is loaded */
} hp_held_patch;

typedef HP_VECTOR(hp_held_patch) hp_held_patches;

typedef struct {
    const char *name; /* as in "a Java patch" */
    /* A view finds its patches by their build ID. Otherwise it goes by their hash alone. */
    bool pins_to_builds;

    /* These need no process. Recognising goes by appearance: a damaged file is still the back
     * end's to refuse. The default back end is never asked, and leaves both tests NULL. */
    bool (*recognises)(const hp_patch_input *input);
    bool (*recognises_pattern)(const char *pattern);
    hp_error *(*parse)(hp_arena *arena, const hp_patch_input *input, hp_parsed_patch *patch);
    hp_error *(*inspect)(hp_arena *arena, const hp_parsed_patch *patch, hotpatch_patch *contents);

    /* Sets the `module` and `build_id` of edits that are to be written to a file. `pid` may be 0.
     */
    hp_error *(*pin)(hp_session *session, pid_t pid, const hp_parsed_patch *patch,
                     hp_patch_input *input);
    /* Advice for a place that the default back end has not found, or NULL. That one leaves it NULL.
     */
    const char *(*suggest)(hp_session *session, const char *place);

    /* These fill in the session's report. The caller holds the process's lock. */
    hp_error *(*apply)(hp_session *session, const hp_parsed_patch *patch);
    /* A NULL name reverts all of this back end's patches. */
    hp_error *(*revert)(hp_session *session, const char *name);

    /* Its patches, oldest first, each compared with the target. It takes the lock if it needs it.
     */
    hp_error *(*list)(hp_session *session, const hotpatch_patch **patches);
    hp_error *(*symbols)(hp_session *session, const char *pattern, const hotpatch_symbol **symbols);

    /* Views use these too, so they only read memory: no thread is stopped, and no file opened.
     * The session's mappings and records are current. */
    hp_error *(*read_held)(hp_session *session, hp_held_patches *patches);
    hp_error *(*standing)(hp_session *session, const char *build_id, const char *hash,
                          hotpatch_standing *standing);
} hp_backend;

/* Machine code and data, changed through ptrace. */
extern const hp_backend hp_native_backend;
