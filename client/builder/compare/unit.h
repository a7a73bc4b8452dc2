/* One source file, compiled with a section for each function and variable, and cut into atoms: the
 * pieces that are compared, and taken into a patch or bound to the process, as a whole. */
#pragma once

#include "arch/instruction.h"
#include "arch/relocation.h"
#include "elf/declarations.h"

typedef struct hp_unit hp_unit;
typedef struct hp_atom hp_atom;

typedef struct {
    const char *name;
    uint32_t section; /* 0 if it is undefined */
    uint64_t value, size;
    uint8_t type;
    bool is_global, is_weak;
    hp_atom *atom;
    /* The patch's undefined symbols: for this name, and for the start of the atom that it names. */
    uint32_t written, written_for_atom;
    bool is_far;
    uint32_t stand_in;
} hp_unit_symbol;

/* A relocation. */
typedef struct {
    uint64_t offset; /* in its section */
    uint32_t type;
    hp_unit_symbol *symbol;
    int64_t addend;
    hp_atom *atom;   /* NULL unless the unit defines what it refers to */
    int64_t within;  /* the addend, were it counted from that atom's start */
    bool is_call;    /* or a jump */
    bool is_pointer; /* to a function: it may be stored, or compared with one that was */
    bool is_label;   /* the address of a place within a function */
} hp_edge;

typedef HP_VECTOR(hp_edge) hp_edges;

typedef struct {
    const char *name;
    Elf64_Shdr header;
    const uint8_t *bytes; /* NULL for zeros */
    hp_edges edges;       /* sorted */
    HP_VECTOR(hp_atom) atoms;
    const hp_definition *function;
    uint32_t written, written_symbol; /* in the patch */
} hp_unit_section;

struct hp_atom {
    hp_range range; /* in its section */
    hp_unit *unit;
    hp_unit_section *section;
    enum {
        HP_ATOM_DATA,
        HP_ATOM_CODE,
        HP_ATOM_FRAME
    } kind;
    HP_VECTOR(hp_unit_symbol *) symbols; /* a global first */
    const char *name;                    /* "" if it has none */
    const hp_static_local *static_local;
    /* It has no identity of its own, and counts as part of whatever refers to it: a cold piece, a
     * jump table, a literal. */
    bool is_part;
    bool is_constructor, is_destructor;
    hp_edges edges;
    HP_VECTOR(hp_atom *) frames; /* of code, its unwind entries; of one of those, its CIE */

    /* From comparing. */
    hp_atom *twin;
    const hp_atom *parted_from; /* a twin that turned out unable to stand for it */
    const hp_atom *compared_with;
    uint64_t compared_in;
    bool is_running;      /* the target has it, or its twin */
    uint64_t own_address; /* if so, where the rebuild has it */
    bool is_changed, is_carried, is_redirected, must_be_off_stack;
    const char *why_spent; /* why a change to it may never act, or NULL */
    hp_atom *owner;        /* of a carried part */
};

struct hp_unit {
    const char *source; /* as it is shown */
    const char *mark;   /* its file symbol in the rebuild */
    bool is_from_clang;
    bool has_old_line_numbers;
    bool is_unchanged; /* but the linker had left out some of it that is needed now */
    HP_VECTOR(hp_unit_section) sections;
    HP_VECTOR(hp_unit_symbol) symbols;
    HP_VECTOR(hp_atom *) atoms;
    hp_declarations declarations;
};

typedef struct {
    const char *name; /* within its archive, or NULL */
    const uint8_t *bytes;
    size_t size;
} hp_member_file;

typedef HP_VECTOR(hp_member_file) hp_member_files;

/* Of an archive. Any other file is its own only member. */
hp_error *hp_list_members(hp_arena *arena, const hp_buffer *file, hp_member_files *members);
/* Sections and symbols only. The bytes must outlast the unit. */
hp_error *hp_unit_read(hp_arena *arena, void *bytes, size_t size, hp_unit *unit);
hp_error *hp_unit_cut(hp_arena *arena, hp_decoder *decoder, hp_unit *unit);
/* Whether two objects have the same code, data and symbols, whatever their debug information. */
bool hp_units_are_alike(const hp_unit *a, const hp_unit *b);
/* Renames the object's file symbol, by which a linker's output shows whose statics are whose. */
hp_error *hp_unit_mark(hp_buffer *object, const char *mark);

/* The instruction of this code that covers the offset. */
bool hp_atom_instruction(hp_decoder *decoder, const hp_atom *code, uint64_t offset,
                         hp_instruction *instruction);
bool hp_atom_is_writable(const hp_atom *atom);
uint64_t hp_atom_alignment(const hp_atom *atom);
/* As a programmer would call it. */
const char *hp_atom_label(hp_arena *arena, const hp_atom *atom);

static inline bool hp_atom_is_global(const hp_atom *atom) {
    return atom->symbols.count && atom->symbols.items[0]->is_global;
}
