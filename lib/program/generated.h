/* Code that a runtime has generated, and published in a perf map or through GDB's JIT interface. */
#pragma once

#include "program/program.h"

#define HP_JIT_PREFIX "jit:"
/* In a perf map, the name of a patch's function ends with this, the patch's name and a bracket. */
#define HP_PATCH_TAG " [hotpatch "

struct hp_generated {
    hp_range range;
    const char *name;
    hp_range section;   /* its ELF section, whose gaps are padding; empty for a perf map */
    uint64_t order;     /* of publication; the symbols of one object share a number */
    uint64_t identity;  /* its line in the perf map, or the address of its GDB entry */
    bool is_registered; /* it came through GDB's interface, which also withdraws freed code */
    bool is_data;
    bool is_superseded; /* a later one has the same name */
    uint64_t reach;     /* the highest end of this one and all that start before it */
};

typedef HP_VECTOR(hp_generated) hp_publications;
typedef HP_VECTOR(const hp_generated *) hp_generated_list;

struct hp_generated_table {
    hp_arena arena;
    bool is_read;
    hp_publications live; /* by address, without those that later code overwrote */
    hp_generated_list by_name;
};

/* Read on first use. It is empty if memory runs out, and the arena remembers. */
const hp_generated_table *hp_generated_code(hp_program *program);
/* Frees the table, so that the next use reads the runtime's tables again. */
void hp_forget_generated_code(hp_program *program);

/* The innermost code at the address, or NULL. An address in a module or a patch does not cause the
 * runtime's tables to be read. */
const hp_generated *hp_generated_at(hp_program *program, uint64_t address);
/* All code that is called NAME or NAME [TAG]. Runtimes tag a method's tiers and entries so. */
hp_error *hp_generated_named(hp_program *program, const char *name, hp_generated_list *found);
/* The code that a user means by the name: the latest without a tag, or else the latest with one. */
const hp_generated *hp_generated_latest(hp_program *program, const char *name);
/* Spells an address in that code as a place. */
const char *hp_spell_generated(hp_arena *arena, const hp_generated *code, uint64_t address);
hp_error *hp_unknown_generated(hp_program *program, const char *name);

/* These read what the runtime has published, and append it to `all`, oldest first. */
hp_error *hp_read_perf_map(hp_program *program, hp_arena *arena, hp_publications *all);
hp_error *hp_parse_perf_map(hp_arena *arena, char *text, hp_publications *all, size_t *bad_lines);
hp_error *hp_read_gdb_objects(hp_program *program, hp_arena *arena, hp_publications *all);
/* Whether every line of a perf map is one that hotpatch has written. */
bool hp_names_only_patches(const char *text);
/* Drops each piece of code that a later one overlaps, and sorts the rest by address. */
hp_error *hp_drop_overwritten(hp_publications *all);
