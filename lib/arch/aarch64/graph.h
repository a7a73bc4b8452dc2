/* The paths through one linked function, and where a register's value gets to along them. Code that
 * is to be moved needs every user of each adrp, so this knows more paths than join.c does. */
#pragma once

#include "arch/aarch64/classify.h"
#include "arch/linked.h"

/* x0 to x30, and above them the slots and vector registers that a value is spilled to. */
typedef uint64_t a64_places;

/* A call may never return, and a table may be shorter than it looks. Such a path is doubtful unless
 * nothing else leads there. */
typedef struct {
    uint32_t from, to;
    uint32_t next; /* of the same node, plus one */
    bool is_doubtful;
} a64_path;

typedef HP_VECTOR(a64_path) a64_paths;

typedef struct {
    a64 word;
    a64_facts facts;
    uint32_t lost; /* the general registers that it changes, or that its callee does */
    bool is_data, is_target, is_reached;
    uint32_t first_path; /* plus one */
    uint32_t arrivals, doubtful_arrivals;

    /* Where the value that was followed last is on arrival: on some path, and on all. */
    a64_places may, must;
    a64_places common;
    uint32_t seen_arrivals;
    bool is_queued;
} a64_node;

typedef HP_VECTOR(uint32_t) a64_indices;

typedef struct {
    hp_arena *arena;
    const hp_surroundings *around;
    uint64_t address;
    uint32_t count;
    a64_node *nodes; /* one more stands for wherever unknown indirect jumps lead */
    a64_paths paths;
    a64_paths cases; /* from the tables that have been read */
    bool has_frame_pointer;
    a64_indices visited, queue;
} a64_graph;

/* Reads the instructions as they were before the linker worked around errata, or relaxed them. */
hp_error *a64_graph_read(a64_graph *graph, const uint8_t *bytes, hp_range range);
/* Call it again when `cases` has grown. */
hp_error *a64_graph_connect(a64_graph *graph);

static inline uint64_t a64_address_of(const a64_graph *graph, uint32_t node) {
    return graph->address + (uint64_t)node * WORD_SIZE;
}

/* `count` if the function has no instruction there. */
static inline uint32_t a64_node_at(const a64_graph *graph, uint64_t address) {
    uint64_t offset = address - graph->address;
    return offset % WORD_SIZE || offset / WORD_SIZE >= graph->count
               ? graph->count
               : (uint32_t)(offset / WORD_SIZE);
}

/* Zeros if the file has no such words. */
void a64_read_words(const hp_surroundings *around, uint64_t address, a64 *words, size_t count);

typedef enum {
    FOLLOW_PAGE,
    FOLLOW_PAGE_ON_ALL_PATHS,
    FOLLOW_ADDRESS, /* `may` then includes what is the address plus an index */
} a64_following;

typedef struct {
    uint32_t node;
    unsigned reg;
} a64_origin;

/* Fills `visited`, and `may` and `must` of those nodes. `is_lost` tells that the value was spilled
 * to more places than can be followed. */
hp_error *a64_follow(a64_graph *graph, const a64_origin *origins, size_t count, a64_following how,
                     bool *is_lost);
/* The registers that the node only copies to another place, which a64_follow keeps track of. */
uint32_t a64_copied_registers(const a64_graph *graph, const a64_node *node);

/* An indirect jump by a table of distances. */
typedef struct {
    uint32_t jump, sum, load;
    uint32_t label; /* the adr that the distances count from, or `count` for the table itself */
    bool is_read;
} a64_switch;

bool a64_find_switch(const a64_graph *graph, uint32_t jump, a64_switch *found);
/* Adds its cases. The table ends at `limit` at the latest. */
hp_error *a64_read_cases(a64_graph *graph, a64_switch *one, uint64_t table, uint64_t limit);
/* The nearest node above that writes the register, with no jump in between; or `count`. */
uint32_t a64_writer_of(const a64_graph *graph, uint32_t user, unsigned reg);

static inline bool is_register_move(a64 word) {
    return word == mov(destination_of(word), bits(word, 16, 5));
}

/* A 64-bit add of a shifted or an extended register. */
static inline bool adds_registers(a64 word) {
    return bits(word, 24, 8) == 0x8b;
}

static inline bool is_indexed_load(a64 word) {
    return (word & 0x3f200c00) == 0x38200800 && bits(word, 22, 2);
}
