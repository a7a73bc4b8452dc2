/* A method that a JIT compiler generated may have several copies, and each copy several entries. An
 * edit of the method becomes one edit for each entry.
 *
 * An entry that only checks the receiver and falls into the next one is left alone. Its calls reach
 * that next entry anyway, and without the check, calls for other classes would be redirected. */
#pragma once

#include "patch/sites/kind.h"
#include "runtime/managed.h"

typedef struct {
    hp_program *program;
    hp_managed_runtimes *runtimes;

    /* The results. */
    hp_references *references; /* gains the calls and jumps into the methods */
    hp_edit_list edits;        /* all edits, with those of whole methods expanded */
    hp_strings methods;        /* the names of those methods */
} hp_method_expansion;

hp_error *hp_expand_methods(hp_method_expansion *job, const hp_edit_list *asked);
