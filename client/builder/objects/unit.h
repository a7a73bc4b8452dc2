/* One source file, compiled with a section for each function and variable, and cut into atoms: the
 * pieces that are compared, and taken into a patch or bound to the process, as a whole. */
#pragma once

#include "arch/instruction.h"
#include "arch/relocation.h"
#include "client/builder/objects/declarations.h"
#include "client/builder/support/strings.h"

/* Ends the name of a new lambda's symbol, which may have been another lambda's before. */
#define HP_NEW_NAME_SUFFIX "$new"

typedef struct hp_unit hp_unit;
typedef struct hp_atom hp_atom;

typedef struct {
    const char *name;
    uint32_t section; /* 0 if it is undefined */
    uint64_t value, size;
    uint8_t type;
    bool is_global, is_weak;
    bool is_renumbered; /* its name is now the one that the first build gave the same lambda */
    hp_atom *atom;
    /* The numbers of its symbols in the patch, once written: for this name, and for the start of
     * the running atom that it names. */
    uint32_t written, written_for_atom;
    bool is_far;         /* another module may define it, at any distance */
    uint32_t trampoline; /* the symbol of a jump to it within the patch, once written */
} hp_unit_symbol;

typedef struct hp_tie hp_tie;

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
    hp_tie *tie;     /* or NULL */
} hp_edge;

/* Where linked code has formed an address in several steps, their edges depend on each other. */
struct hp_tie {
    enum {
        HP_TIE_LEADS,   /* only others depend on it */
        HP_TIE_FOLLOWS, /* it leads wherever the other does, plus `distance` */
        HP_TIE_SHARES,  /* it completes an address that was begun for the other */
        /* It has no relocation: its field is added to the other's address plus `distance`. */
        HP_TIE_COUNTS,
        HP_TIE_ADJOINS /* it has no field: the other's access reaches into this */
    } kind;
    hp_edge *edge;
    hp_tie *other;
    uint64_t target; /* in the linked file */
    int64_t distance;
    bool takes_address, is_movable;
    bool has_moved; /* the two lie otherwise in the process than in the linked file */
    uint8_t field[HP_INSTRUCTION_MAX]; /* before it was cleared for the comparison */
    uint8_t field_size;
};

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
    /* A part has no identity of its own, and belongs to whatever refers to it: cold code, a jump
     * table, a literal. */
    bool is_part;
    bool is_constructor, is_destructor;
    hp_edges edges;
    HP_VECTOR(hp_atom *) frames; /* code lists its FDEs here, and an FDE its CIE */

    /* Set by the comparison. An atom's twin is the same function or variable in the other build. */
    hp_atom *twin;
    const hp_atom *parted_from; /* its former twin, if the patch needs a separate copy */
    const hp_atom *compared_with;
    uint64_t compared_in;
    bool is_running;      /* the target holds this atom or its twin */
    uint64_t own_address; /* the address of that in the rebuild */
    bool is_changed;
    bool
        keeps_old_value; /* data whose new initial value is ignored, because the user has said so */
    bool is_set_by_hook;
    const char *why_kept;     /* it differs only in a way that does not count; or NULL */
    bool stays_in_place;      /* changed data that is known to be unfit for replacing */
    bool is_carried;          /* it goes into the patch */
    bool is_redirected;       /* its old entry will jump there */
    bool must_be_off_stack;   /* even with --immediate */
    const char *why_inactive; /* why replacing it may have no effect, or NULL */
    hp_atom *owner;           /* the function or variable that brought this part into the patch */
};

struct hp_unit {
    const char *source;             /* its path, for messages */
    const char *text_path;          /* of its preprocessed source, or NULL */
    const char *mark;               /* its file symbol in the rebuild */
    const char *unread_relocations; /* a section of them that is not in RELA form, or NULL */
    bool is_from_clang;
    bool is_linked; /* it was recovered from a linked file, and is cut into atoms already */
    bool has_old_line_numbers;
    bool is_unchanged; /* it is here only because new code needs what --gc-sections dropped */
    HP_VECTOR(hp_unit_section) sections;
    HP_VECTOR(hp_unit_symbol) symbols;
    HP_VECTOR(hp_atom *) atoms;
    hp_declarations declarations;
    /* The same source without hp_flags_for_separate_atoms, and so as it runs; NULL if that is this.
     */
    hp_unit *as_built;
};

typedef struct {
    const char *name; /* within its archive, or NULL */
    const uint8_t *bytes;
    size_t size;
} hp_archive_member;

typedef HP_VECTOR(hp_archive_member) hp_archive_members;

/* Lists the members of an archive. Any other file counts as one member. */
hp_error *hp_list_members(hp_arena *arena, const hp_buffer *file, hp_archive_members *members);
/* Reads sections, symbols and relocations. The bytes must outlast the unit. */
hp_error *hp_unit_read(hp_arena *arena, void *bytes, size_t size, hp_unit *unit);
hp_error *hp_unit_cut(hp_arena *arena, hp_decoder *decoder, hp_unit *unit);
/* Whether two objects have the same code, data and symbols, whatever their debug information. */
bool hp_units_are_alike(const hp_unit *a, const hp_unit *b);
/* Renames the object's file symbol to `mark`, so that a linked file shows which unit each static
 * came from. */
hp_error *hp_unit_mark(hp_buffer *object, const char *mark);

/* The instruction of this code that covers the offset. */
bool hp_atom_instruction(hp_decoder *decoder, const hp_atom *code, uint64_t offset,
                         hp_instruction *instruction);
/* A table of labels is valid for one copy of its function only, so it is a part of the function. */
bool hp_is_table_of_labels(const hp_atom *atom);
/* Whether a static constant of this name is one that the compiler made up. */
bool hp_is_compilers_constant(const char *name);
bool hp_atom_is_writable(const hp_atom *atom);
/* Whether it lies in a section of the program's own naming, which the linker gathers into a table.
 */
bool hp_atom_is_in_table(const hp_atom *atom);
bool hp_is_table_section(const char *name);
/* These tables serve profilers and debuggers, or the function registers its entry as it runs. */
bool hp_is_harmless_table(const char *section);
/* Whether its unit takes the address of this function. */
bool hp_atom_is_pointed_to(const hp_atom *function);
uint64_t hp_atom_alignment(const hp_atom *atom);
/* Its name in the source, for messages. */
const char *hp_atom_label(hp_arena *arena, const hp_atom *atom);

static inline bool hp_atom_is_global(const hp_atom *atom) {
    return atom->symbols.count && atom->symbols.items[0]->is_global;
}
