/* What the bridge reads in a target. It stays there for good, so this is a stored format, which
 * docs/formats.md describes. The table ends where the bridge's code begins. */
#pragma once

#include <elf.h>
#include <stdint.h>

#define HP_BRIDGE_MAGIC "HPBRIDGE"
#define HP_BRIDGE_VERSION 1U
#define HP_BRIDGE_CAPACITY 4096U
#define HP_BRIDGE_MAX_CALLS 64U
/* Code that lists libraries sees this in place of a file name, much as it sees the vDSO's. */
#define HP_BRIDGE_LIBRARY_NAME "hotpatch-code"

/* The C library's functions through which every unwinder finds its tables. */
typedef enum {
    HP_FIND_OBJECT,  /* _dl_find_object, from glibc 2.35 on */
    HP_ITERATE_PHDR, /* dl_iterate_phdr */
    HP_LOOKUP_COUNT,
} hp_lookup;

/* Describes one piece of code as if it were a library. */
typedef struct {
    uint64_t start, end;
    Elf64_Phdr segments[2];   /* PT_LOAD and PT_GNU_EH_FRAME, relative to `start` */
    uint8_t eh_frame_hdr[16]; /* has no search table, only the address of .eh_frame */
    uint64_t link_map[5];     /* the public part of struct link_map */
    /* Written last and alone: running threads cannot see a single byte torn. */
    uint8_t is_complete;
    uint8_t reserved[7];
} hp_bridge_entry;

typedef struct {
    char magic[8];
    uint32_t version, reserved;
    uint64_t code; /* its own end */
    char name[16];
    uint64_t originals[HP_LOOKUP_COUNT]; /* 0 for one that the process lacks */
    uint64_t wrappers[HP_LOOKUP_COUNT];
    uint64_t pointers[HP_LOOKUP_COUNT]; /* a word that all calls of it go through, or 0 */
    /* The program's direct calls of look-ups that it has itself. Unused ones are 0. */
    uint64_t calls[HP_BRIDGE_MAX_CALLS];
} hp_bridge_header;

typedef struct {
    hp_bridge_entry entries[HP_BRIDGE_CAPACITY];
    hp_bridge_header header;
} hp_bridge_table;
