/* Chooses the jump that redirects a function, from facts about the code around its entry. */
#pragma once

#include "arch/instruction.h"

/* Where the jump goes in a function with this first instruction: behind any landing pad. */
uint64_t hp_entry_address(const hp_instruction *first);
/* The most bytes that a jump at this address may overwrite. */
hp_range hp_entry_bytes(uint64_t address);
/* The addresses around an entry whose code can affect the choice of its jump. */
hp_range hp_entry_surroundings(uint64_t address);

typedef struct {
    uint64_t address;
    /* From `address` on, until hp_entry_bytes is covered, the function ends, or decoding fails. */
    hp_instructions first;
    bool is_decoded; /* decoding did not fail */
    uint64_t end;    /* of the function, and of the padding behind it */
    /* The lowest addresses past `address` where execution may arrive, or UINT64_MAX. */
    uint64_t must_keep;  /* even when no thread is in the function */
    uint64_t would_keep; /* only while a thread is in it */
    bool has_shadow_stack;
} hp_entry_room;

/* A trampoline is a full jump in padding nearby. The entry then needs only a short jump, the hop.
 * Returns where a trampoline may start; empty if the entry needs none or cannot use one. */
hp_range hp_trampoline_reach(const hp_entry_room *room);
/* The place for a trampoline in `padding` that lies highest below `limit`; empty if there is none.
 * `owner` is the function before the padding, whose own entry may one day need its first bytes. */
hp_range hp_trampoline_in(hp_range padding, uint64_t owner, uint64_t limit);

typedef enum {
    HP_ENTRY_JUMP,
    HP_ENTRY_HOP,
    HP_ENTRY_TOO_SHORT,
    HP_ENTRY_ENTERED_WITHIN, /* the jump would overwrite `must_keep` */
    HP_ENTRY_ACROSS_PAGES,
} hp_entry_form;

typedef struct {
    hp_entry_form form;
    hp_range overwritten;
    bool is_split;                 /* a thread can rest within the overwritten bytes */
    bool needs_idle_function;      /* the jump overwrites `would_keep` */
    size_t displaced;              /* how many of `first` it overwrites */
    const char *why_not_displaced; /* NULL if those can run elsewhere */
    uint8_t hop[HP_SITE_MAX];
} hp_entry_jump;

/* `trampoline` is 0 if none was wanted or found. */
hp_entry_jump hp_choose_entry_jump(const hp_entry_room *room, uint64_t trampoline);
/* False if the entry needs a trampoline. */
bool hp_entry_takes_jump(const hp_entry_room *room);
