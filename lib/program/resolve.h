/* From a name to an address, and back. */
#pragma once

#include "program/place_name.h"
#include "program/program.h"

typedef struct {
    hp_module *module;
    const hp_symbol *symbol;
} hp_match;

typedef HP_VECTOR(hp_match) hp_matches;

typedef struct {
    const char *text;
    uint64_t address;
    uint64_t base; /* without the offset */
    bool has_offset;
    bool is_generated;       /* it was named as jit:NAME */
    hp_module *module;       /* NULL outside any */
    const hp_symbol *symbol; /* NULL if it was not named by one */
    const hp_import *import; /* for a GOT slot */
} hp_place;

/* By path or its end, file name or soname; "libz" and "libz.so" do for libz.so.1.2.13. */
bool hp_module_is_called(const hp_module *module, const char *name);
/* An IFUNC resolves to the implementation that the process chose. */
hp_error *hp_resolve(hp_program *program, const char *text, hp_place *place);

typedef enum {
    HP_OPTIONAL,
    HP_REQUIRED
} hp_need;

/* The one symbol that a name means. If there is none, HP_OPTIONAL leaves match->symbol NULL. */
hp_error *hp_find_symbol(hp_program *program, const hp_place_name *name, hp_need need,
                         hp_match *match);
/* Every symbol of exactly this name, or renamed from it by link-time optimisation. */
hp_error *hp_match_name(hp_program *program, hp_module *module, const char *name,
                        hp_matches *matches);
/* The paths of the symbol's source files, if debug information has them. */
hp_error *hp_sources_of(hp_program *program, hp_match match, hp_strings *paths);
/* The implementation that the IFUNC's resolver chose. 0 if no module has asked for it yet. */
uint64_t hp_ifunc_choice(hp_program *program, hp_match ifunc);
/* The slot's value, or 0 while it is lazy and unbound. */
uint64_t hp_import_value(const hp_program *program, const hp_module *module,
                         const hp_import *import);

static inline uint64_t hp_match_address(hp_match match) {
    return match.module->bias + match.symbol->address;
}

/* A spelling of the symbol that resolves to it alone. */
const char *hp_spell(hp_program *program, hp_match match);
/* "price+0x31", "libc.so.6:0x8a1c0" or a bare address. */
const char *hp_describe(hp_program *program, uint64_t address);
/* A refusal that lists the matches, each spelled so that it can be pasted back. */
hp_error *hp_ambiguous(hp_program *program, const char *text, const hp_matches *matches);
/* A refusal that says that no symbol has this name, and suggests the nearest. */
hp_error *hp_unknown(hp_program *program, const hp_place_name *name);
/* Whether `typed` could be a typing error for `known`. */
bool hp_is_near_name(const char *typed, const char *known);
