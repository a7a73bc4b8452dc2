/* Recovers from a linked PIE or shared library what its objects held: units, cut into atoms, with
 * an edge for each reference. The comparison then treats them like a compiler's.
 *
 * Whatever cannot be recovered with certainty can still be compared. It gets an obstacle, which
 * keeps it out of a patch. */
#pragma once

#include "arch/linked.h"
#include "client/builder/linked/debug_index.h"
#include "client/builder/objects/rebuild.h"

/* An atom, with its place in the linked file. */
typedef struct {
    hp_atom atom;
    hp_range range; /* addresses; offsets for a thread-local variable */
    hp_unit_section section;
    hp_unit_symbol start;     /* edges that name no dynamic symbol count from this */
    hp_unit_symbol *resolved; /* for an IFUNC's resolver, the function that it chooses */
    uint8_t *bytes;           /* of `section`, where the piece has its own */
    const hp_debug_entry *debug;
    hp_source_file *source;
    hp_landings landings;
    hp_code_scan scan;
    size_t users;          /* how many edges lead to it */
    const char *obstacle;  /* completes "NAME cannot go into a patch, because" */
    const char *listed_in; /* the section of a table that lists places within it, or NULL */

    /* Set by the comparison. */
    const char *doubt;   /* why its twin may be the wrong one */
    const char *refusal; /* of whatever changes along with it */
    size_t group;        /* the number of its group of changes, or 0 */
} hp_piece;

typedef struct {
    uint64_t address;
    hp_piece *piece;
} hp_placed_piece;

typedef HP_VECTOR(hp_placed_piece) hp_piece_index;
typedef HP_VECTOR(hp_piece *) hp_pieces;

/* A section of the linked file. */
typedef struct {
    hp_range range;
    const char *name;
    uint32_t type;
    uint64_t flags;
    enum {
        HP_REGION_LOADER, /* serves the dynamic linker or the unwinder */
        HP_REGION_CODE,
        HP_REGION_PLT,
        HP_REGION_GOT,
        HP_REGION_CONSTANTS,
        HP_REGION_VARIABLES,
    } kind;
    /* A copy with zeros where the dynamic linker writes, or NULL for zeros. HP_RUN_ALIGNMENT more
     * bytes can be read before it. */
    uint8_t *bytes;
} hp_region;

/* A word that the dynamic linker fills. */
typedef struct {
    uint64_t address;
    hp_dynamic_kind kind; /* HP_DYNAMIC_OTHER for a pointer */
    uint32_t symbol;      /* its index among the dynamic ones, or 0 */
    uint64_t addend;
} hp_slot;

/* An address among the constants without a name, at which something may begin. */
typedef struct {
    uint64_t address;
    uint64_t end; /* of the compiler's own symbol that starts there, or 0 */
    bool starts_table;
    hp_piece *literal, *table;
} hp_anchor;

/* The constants between two named ones. They go into a patch together, since code may count from
 * one to another. */
typedef struct {
    hp_range range;
    hp_unit_section section;
} hp_run;

enum {
    HP_RUN_ALIGNMENT = 64,
    /* Each function's code starts here in its section, which leaves room for jumps before it. */
    HP_CODE_START = 32,
};

typedef struct {
    hp_arena *arena;
    hp_decoder *decoder;
    hp_rebuild *file; /* with all its symbols */
    hp_debug_index debug;
    HP_VECTOR(hp_source_file *) sources;
    HP_VECTOR(hp_region) regions; /* sorted */
    HP_VECTOR(hp_slot) slots;     /* sorted */
    hp_unit_symbol **dynamic;     /* by their index, once they are used */
    hp_piece_index named, thread_locals;
    HP_VECTOR(hp_anchor) anchors;
    HP_VECTOR(hp_run) runs;
    hp_pieces unconnected; /* literals whose own pointers have no edges yet */
} hp_linked;

/* `debug` has the DWARF of `file`. */
hp_error *hp_recover(hp_arena *arena, hp_decoder *decoder, hp_rebuild *file, const hp_image *debug,
                     hp_linked *linked);

static inline hp_piece *hp_piece_of(const hp_atom *atom) {
    return (hp_piece *)atom;
}

/* The last piece of the index that starts at or before the address, or NULL. */
hp_piece *hp_piece_before(const hp_piece_index *index, uint64_t address);
hp_piece *hp_piece_at(const hp_piece_index *index, uint64_t address);
const hp_region *hp_region_at(const hp_linked *linked, uint64_t address);
/* The first obstacle is kept. */
void hp_obstruct(hp_piece *piece, const char *obstacle);
/* Makes the edge lead to this address, counted from the piece. */
void hp_aim_edge(hp_edge *edge, hp_piece *to, uint64_t address, int64_t bias);

/* The steps, and what they share. */

hp_error *hp_read_regions(hp_linked *linked);
hp_error *hp_find_named_pieces(hp_linked *linked);
hp_error *hp_find_landings(hp_linked *linked);
hp_error *hp_sort_out_offsets(hp_linked *linked, hp_piece *function);
hp_error *hp_find_anchors(hp_linked *linked);
hp_error *hp_connect_pieces(hp_linked *linked);
hp_error *hp_recover_frames(hp_linked *linked);
void hp_find_listed_places(hp_linked *linked);

/* The slots that lie within the range. */
const hp_slot *hp_slots_within(const hp_linked *linked, hp_range range, size_t *count);
/* A piece without a name, in the unit of its user. It gets a copy of `bytes` for its section. */
hp_error *hp_new_part(hp_linked *linked, const hp_piece *user, const char *section, hp_range range,
                      const uint8_t *bytes, hp_piece **part);
/* The constant without a name that a reference means; NULL if the address is not among those. */
hp_error *hp_literal_for(hp_linked *linked, hp_piece *user, const hp_reference *reference,
                         hp_piece **literal);
/* Fills in where an edge leads. `reference` is as the linked file has it. */
hp_error *hp_resolve_reference(hp_linked *linked, hp_piece *user, const hp_reference *reference,
                               hp_edge *edge);
/* The same for a word that holds what the slot does. */
hp_error *hp_resolve_pointer(hp_linked *linked, hp_piece *user, const hp_slot *slot, hp_edge *edge);
/* Gives a function its edges where HP_SITES_HAVE_PARTS. `code` is its section's contents. */
hp_error *hp_tie_references(hp_linked *linked, hp_piece *function, uint8_t *code);
/* Makes each edge that follows another lead where that one now does. */
void hp_follow_leaders(hp_piece *function);
