/* Finds the .eh_frame entry for an address. libdw reads the rules within an entry, but tells
 * neither its address, which libunwind wants, nor the bounds of its function. */
#pragma once

#include "elf/image.h"

typedef struct {
    hp_range function;
    uint64_t entry;
} hp_frame_entry;

typedef struct {
    const uint8_t *bytes;
    hp_range section;
    /* The table in .eh_frame_hdr if there is one. Otherwise `index` is built. */
    const uint8_t *table;
    size_t table_count;
    uint64_t table_base;
    HP_VECTOR(hp_frame_entry) index;
} hp_frames;

hp_error *hp_frames_of_image(const hp_image *image, hp_frames *frames);
hp_error *hp_frames_of_bytes(hp_arena *arena, const uint8_t *bytes, hp_range section,
                             hp_frames *frames);
bool hp_frames_find(const hp_frames *frames, uint64_t address, hp_frame_entry *found);
/* Whether any function has a handler that catches exceptions. C's clean-ups catch none. An
 * exception table that cannot be read counts as catching. */
bool hp_image_catches_exceptions(const hp_image *image);

typedef struct Dwarf_CFI_s hp_frame_rules;

typedef struct {
    bool is_outermost; /* it has no caller: the thread began here */
    int base;          /* the CFA is this DWARF register plus `offset`; -1 for an expression */
    int64_t offset;
    /* Set if `base` is the stack or frame pointer, and the two offsets below suffice to unwind. */
    bool is_plain;
    /* Where these are saved, from the CFA. 0 for a register that keeps its value. */
    int64_t return_address_at, frame_pointer_at;
} hp_frame_rule;

/* NULL if the image has no unwind tables. */
hp_frame_rules *hp_frame_rules_of(const hp_image *image);
bool hp_frame_rule_at(hp_frame_rules *rules, uint64_t address, hp_frame_rule *rule);
