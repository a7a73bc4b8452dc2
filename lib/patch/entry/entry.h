/* Plans the jump at a function's entry: which bytes it overwrites, and whether the old function can
 * still run behind it. The target is only read. */
#pragma once

#include "patch/record/record.h"
#include "program/code.h"

typedef struct {
    /* Set by the caller. */
    const char *name;        /* as the user spelled it, for messages */
    uint64_t address;        /* of the function */
    const hp_symbol *symbol; /* the one that the user named, or NULL */
    bool is_wrapped;         /* the new code calls the old */
    hp_function function;    /* an empty range is filled in by decoding the function */
    hp_site site;            /* planning sets its address, size, flags and original bytes */

    /* Set by planning. */
    hp_site hop;               /* of size 0 unless `site` lies in padding nearby */
    hp_instructions displaced; /* what the jump overwrites; empty if that cannot run elsewhere */
    hp_ranges pieces;          /* the function and its cold parts; merged */
    uint64_t zone;             /* HP_ZONE_* flags: when no thread may be in those pieces */
} hp_entry_plan;

typedef HP_VECTOR(hp_entry_plan) hp_entry_plans;

/* `site_count` counts all sites of the patch, entries or not. Adds to `references` the calls and
 * jumps to the entries and to their clones. */
hp_error *hp_plan_function_entries(hp_program *program, const hp_records *records,
                                   hp_entry_plans *entries, size_t site_count,
                                   hp_references *references);
