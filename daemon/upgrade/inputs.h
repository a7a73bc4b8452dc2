/* The files from which the patch for a replaced module is made. */
#pragma once

#include "daemon/upgrade/survey.h"
#include "elf/image.h"
#include "proto/comparer.h"

typedef struct {
    int files[COMPARER_MAX_FILES]; /* the old one, the new one, and debug files */
    size_t count;
    const hp_image *new;
    const char *suffix; /* for the name of the patch */
    const char *key;    /* the same for two modules only if the files and the suffix are */
    hp_strings missing; /* the build IDs whose debug files were not found */
} comparer_inputs;

/* Refuses unless the process may take code from whoever can write the old and the new file. Debug
 * files come from the call, or pass the same test. All lasts as long as the survey. */
hp_error *inputs_open(const call *request, const survey *found, const replaced_module *module,
                      comparer_inputs *inputs);
json_t *inputs_encode_missing(const comparer_inputs *inputs);
