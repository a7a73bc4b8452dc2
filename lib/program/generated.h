/* Code that a runtime has generated, and published in a perf map or through GDB's JIT interface. */
#pragma once

#include "program/program.h"

#define HP_JIT_PREFIX "jit:"

struct hp_generated {
    hp_range range;
    const char *name;
    hp_range section;   /* empty unless the padding around it is known to be its own */
    uint64_t order;     /* higher is later; the symbols of one object share it */
    uint64_t identity;  /* changes if it is published anew */
    bool is_registered; /* with GDB's interface, which also tells when it is freed */
    bool is_data;
    bool is_superseded; /* a later one has the same name */
    uint64_t reach;     /* the highest end of this one and all that start before it */
};

typedef HP_VECTOR(hp_generated) hp_publications;
typedef HP_VECTOR(const hp_generated *) hp_generated_list;

struct hp_generated_table {
    hp_arena arena;
    bool is_read;
    hp_publications live; /* by address; none that something later was put over */
    hp_generated_list by_name;
};

/* Read on first use. It is empty if memory runs out, and the arena remembers. */
const hp_generated_table *hp_generated_code(hp_program *program);
/* Frees it, so that the next use reads the runtime's tables again. */
void hp_forget_generated_code(hp_program *program);

/* The innermost, or NULL. It reads the tables only for executable memory without a file's code. */
const hp_generated *hp_generated_at(hp_program *program, uint64_t address);
/* All that are called NAME, or NAME [TAG] as tiers and entries are. */
hp_error *hp_generated_named(hp_program *program, const char *name, hp_generated_list *found);
/* The one that the name means: the latest, with a tag only if none is without. */
const hp_generated *hp_generated_latest(hp_program *program, const char *name);
/* A place for an address in it. */
const char *hp_spell_generated(hp_arena *arena, const hp_generated *code, uint64_t address);
hp_error *hp_unknown_generated(hp_program *program, const char *name);

/* The sources. Each appends, oldest first. */
hp_error *hp_read_perf_map(hp_program *program, hp_arena *arena, hp_publications *all);
hp_error *hp_parse_perf_map(hp_arena *arena, char *text, hp_publications *all, size_t *bad_lines);
hp_error *hp_read_gdb_objects(hp_program *program, hp_arena *arena, hp_publications *all);
/* Drops each that a later one overlaps, and sorts the rest by address. */
hp_error *hp_drop_overwritten(hp_publications *all);
