/* The modules of one process whose files have been replaced by another build. */
#pragma once

#include "api/view.h"
#include "daemon/call.h"

#define SURVEY_STALE "stale"
#define SURVEY_PARTLY_UPGRADED "partly upgraded"
#define SURVEY_UPGRADED "upgraded"

/* Paths are as /proc shows them. */
typedef struct {
    const hp_mapping *mapping;
    const char *path, *new_path;
    const char *root; /* the start of `path` that is the process's chroot, or "" */
    const char *build_id, *new_build_id; /* "" if there is none */
    int new_file;
    const char *state;
    const char *remark;            /* why it is stale although it has a patch, or NULL */
    const hotpatch_patch *patch;   /* the one that was made from the new file, or NULL */
    const hotpatch_patch *earlier; /* the one that `upgrade` has made from any file, or NULL */
    const hotpatch_patch *by_hand; /* one that `hotpatch-build --new` has made, or NULL */
} replaced_module;

typedef struct {
    hotpatch_view *view; /* NULL if the process has nothing that could be patched */
    const hp_process *process;
    hp_arena *arena;
    HP_VECTOR(replaced_module) modules;
} survey;

/* It stops no thread, but opens the process's files, so it belongs in a watched child. */
hp_error *survey_take(const call *request, pid_t pid, survey *found);
void survey_clear(survey *self);
#define SURVEY(name) __attribute__((cleanup(survey_clear))) survey name = {0}

/* Opens an absolute path in the tree that the module comes from. Returns -1 on failure. */
int survey_open_near(const survey *self, const replaced_module *module, const char *path);
/* Whether a module with another build ID than `except` has this soname or file name. */
bool survey_has_module(const survey *self, const char *name, const char *except);
/* As the interface's ReplacedModule. */
json_t *survey_encode_module(const replaced_module *module);
/* The `command`, `unit` and `inContainer` of the interface's StaleProcess. */
json_t *survey_encode_process(const survey *self);

/* Looks at the processes that the call names, or at all. `describe` makes the finding for each that
 * has a replaced module. One that cannot be examined gets a `message` instead. Returns an error
 * reply, or else NULL and a reply whose `processes` are the findings. */
typedef json_t *survey_describer(void *context, const survey *found);
json_t *survey_search(const call *request, survey_describer *describe, void *context,
                      json_t **reply);
