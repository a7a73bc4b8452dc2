/* What was asked for, from a command line or a patch file, before any name is looked up. */
#pragma once

#include "base/patch_id.h"
#include "elf/dwarf.h"
#include "elf/object.h"
#include "elf/symbol_file.h"
#include "patch/record/record.h"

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

typedef struct {
    const char *place;
    hp_site_kind kind; /* HP_SITE_ANY leaves it to the place */
    bool is_redirect;  /* only an entry or a transfer of control will do */
    uint8_t width;     /* of a data slot, if stated */
    enum {
        HP_INTEGER,
        HP_FLOAT,
        HP_TABLE_OFFSET
    } format;
    hp_action action;
    hp_operand value, second;
    const char *expect;
    hp_return_kind returns; /* where the patch file states it */
} hp_edit;

typedef struct {
    const char *place;
    const char *hex; /* in lower case, without spaces */
} hp_pinned_bytes;

typedef struct {
    const char *name, *description;
    const char *module, *build_id; /* NULL unless it is pinned */
    HP_VECTOR(hp_pinned_bytes) originals;
    hp_labels symbols; /* functions of the pinned build, which may be stripped */
    /* It comes from comparing two whole builds, which has found every copy of the old code. */
    bool is_rebuilt;
    hp_strings cves;
    uint8_t hash[HP_HASH_SIZE]; /* of the file; for edits the plan works it out */
    hp_object *object;          /* NULL for edits */
    HP_VECTOR(hp_edit) edits;
    hp_strings off_stack;
    HP_VECTOR(hp_pointer) load_hooks, unload_hooks;
} hp_request;

hp_error *hp_request_from_edits(hp_arena *arena, const char *name, const hotpatch_edit *edits,
                                size_t count, bool is_redirect, hp_request *request);
hp_error *hp_request_from_patch(hp_arena *arena, const char *name, const void *bytes, size_t size,
                                hp_request *request);

/* An edit of this SITE, as yet without a value. */
hp_error *hp_edit_at(hp_arena *arena, const char *site, hp_edit *edit);
/* Splits "a,b" at a comma outside brackets. False if there is none. */
bool hp_split_pair(hp_arena *arena, const char *text, hp_operand *first, hp_operand *second);
/* "price_fixed", "return 0", "never". */
const char *hp_edit_value(hp_arena *arena, const hp_edit *edit);
const char *hp_pointer_name(hp_arena *arena, const hp_object *object, hp_pointer pointer);
