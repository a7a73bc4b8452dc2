/* A variable's type in a form that needs no DWARF, so that a patch's record can hold it. */
#pragma once

#include "base/range.h"

#define HP_MAX_TYPE_PARTS 8192U
#define HP_MAX_TYPE_DEPTH 32U
#define HP_MAX_ELEMENTS 100U
#define HP_MAX_MEMBERS 1000U

/* Stored in records: a number never changes its meaning. */
typedef enum {
    HP_TYPE_BYTES, /* nothing more is known of it */
    HP_TYPE_SIGNED,
    HP_TYPE_UNSIGNED,
    HP_TYPE_BOOLEAN,
    HP_TYPE_FLOAT,
    HP_TYPE_OTHER_FLOAT,
    HP_TYPE_POINTER,
    HP_TYPE_STRING,  /* a pointer to characters */
    HP_TYPE_ENCODED, /* the compiler stores one bit, from which it computes the value */
    HP_TYPE_ENUM,    /* its children are its enumerators */
    HP_TYPE_ENUMERATOR,
    HP_TYPE_RECORD,   /* a struct, class or union; its children are its members */
    HP_TYPE_ARRAY,    /* its child is its element */
    HP_TYPE_TEXT,     /* an array of characters */
    HP_TYPE_REVERSED, /* a scalar whose bytes are not in the processor's order */
    HP_TYPE_KINDS
} hp_type_kind;

typedef struct {
    hp_type_kind kind;
    uint64_t offset; /* within its parent; an enumerator's value */
    uint64_t size;
    uint64_t first_bit, bit_count; /* of a bit-field, counted from `offset` */
    const char *name;              /* of a member or an enumerator, or "" */
    const char *type_name;
    size_t end; /* the index behind its last descendant */
} hp_type_part;

/* A tree: each part comes before its children. */
typedef HP_VECTOR(hp_type_part) hp_type;

/* A line for each part: its six numbers, a tab, its name, a tab and the name of its type. */
const char *hp_type_to_text(hp_arena *arena, const hp_type *type);
/* The text may be forged. One that is not sound gives an empty type. */
hp_error *hp_type_from_text(hp_arena *arena, const char *text, hp_type *type);

/* A part that has one value. */
typedef struct {
    const hp_type_part *part;
    uint64_t offset;  /* from the variable's start */
    const char *path; /* ".limits[2]" */
} hp_member;

typedef struct {
    hp_member *items;
    size_t count, capacity;
    bool is_cut; /* by HP_MAX_ELEMENTS or HP_MAX_MEMBERS */
} hp_members;

/* All members and elements of the type, or only those that hold the byte at `*offset`. */
hp_error *hp_list_type_members(hp_arena *arena, const hp_type *type, const uint64_t *offset,
                               hp_members *members);
