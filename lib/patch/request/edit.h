/* What was asked for, from a command line or a patch file, before any name is looked up. */
#pragma once

#include "base/patch_id.h"
#include "elf/dwarf.h"
#include "elf/object.h"
#include "elf/symbol_file.h"
#include "patch/record/record.h"

/* Ends the value that is shown for a wrapper. Records store it, so it never changes. */
#define HP_WRAPPER_SUFFIX " (wrapper)"

typedef enum {
    HP_SET, /* a new target or value */
    HP_WRAP,
    HP_RETURN,
    HP_TRAP,
    HP_SKIP,
    HP_ALWAYS,
    HP_NEVER,
    HP_JUMP_TO,
    HP_CALL_TO,
} hp_action;

typedef struct {
    enum {
        HP_NO_OPERAND,
        HP_TEXT_OPERAND,
        HP_NUMBER_OPERAND,
        HP_POINTER_OPERAND
    } form;
    const char *text; /* as typed; for the other forms, as it is shown */
    int64_t number;
    hp_pointer pointer;
} hp_operand;

typedef enum {
    HP_INTEGER,
    HP_FLOAT,
    HP_TABLE_OFFSET, /* an address, stored as its distance from the start of the table */
} hp_slot_format;

typedef struct {
    const char *place;
    hp_site_kind kind;     /* HP_SITE_ANY if the code at the place decides */
    bool is_redirect;      /* the site must be an entry or a transfer of control */
    uint8_t width;         /* of a data slot, if stated */
    hp_slot_format format; /* as stated; HP_INTEGER if none is */
    hp_action action;
    hp_operand value, second;
    const char *expect;
    hp_return_kind returns; /* where the patch file states it */
} hp_edit;

typedef HP_VECTOR(hp_edit) hp_edit_list;

/* Whether the action sends control to the code that the value names. */
static inline bool hp_sets_code(hp_action action) {
    return action == HP_SET || action == HP_WRAP;
}

typedef struct {
    const char *place;
    const char *hex; /* in lower case, without spaces */
} hp_pinned_bytes;

/* A name that the patch offers to the other patches of its bundle. */
typedef struct {
    const char *name;
    hp_pointer pointer;
} hp_export;

typedef struct {
    const char *name, *description;
    const char *module, *build_id; /* NULL unless it is pinned */
    HP_VECTOR(hp_pinned_bytes) originals;
    hp_labels symbols; /* functions of the pinned build, which may be stripped */
    /* It comes from comparing two whole builds, which has found every copy of the old code. */
    bool is_rebuilt;
    hp_strings cves, fixes, open_fixes;
    const char *marks; /* relation.h describes them; may be NULL */
    HP_VECTOR(hp_export) exports;
    uint8_t hash[HP_HASH_SIZE]; /* of the file; for edits, planning computes it */
    hp_object *object;          /* NULL for edits */
    hp_edit_list edits;
    hp_strings off_stack;
    HP_VECTOR(hp_pointer) load_hooks, unload_hooks;
} hp_request;

hp_error *hp_request_from_edits(hp_arena *arena, const char *name, const hotpatch_edit *edits,
                                size_t count, bool is_redirect, hp_request *request);
hp_error *hp_request_from_patch(hp_arena *arena, const char *name, const void *bytes, size_t size,
                                hp_request *request);

/* Parses PLACE[/KIND] into an edit that has no value yet. */
hp_error *hp_edit_at(hp_arena *arena, const char *site, hp_edit *edit);
/* The place to look up: an import may be named without its "@got". */
const char *hp_edit_full_place(hp_arena *arena, const hp_edit *edit);
/* Parses --expect, once the site's kind is known. An absent operand has no form. */
hp_error *hp_parse_expectation(hp_arena *arena, const hp_edit *edit, hp_site_kind kind,
                               hp_operand operands[2]);
/* The new value as it is shown: "price_fixed", "return 0", "never". */
const char *hp_edit_value(hp_arena *arena, const hp_edit *edit);
const char *hp_pointer_name(hp_arena *arena, const hp_object *object, hp_pointer pointer);
