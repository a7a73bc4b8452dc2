/* An executable or shared library. Addresses here are the file's own, before any load bias. */
#pragma once

#include "elf/tables.h"

#include <elf.h>

typedef struct Elf Elf;
typedef struct Dwarf Dwarf;

struct hp_image {
    hp_arena *arena;
    Elf *elf;
    const uint8_t *bytes;
    size_t size;
    HP_VECTOR(Elf64_Phdr) segments;
    const char *build_id; /* in hex; "" if it has none */
    hp_range build_id_at;
    const char *soname; /* or NULL */
    hp_strings needed;  /* DT_NEEDED */
    bool never_unloads; /* DF_1_NODELETE */
    bool has_symtab;
    bool has_dwarf;
    bool has_clang_code;
    bool has_go_code;
    hp_elf_tables tables;
    hp_image *alternate; /* the file into which dwz moved some of its DWARF, once that is found */
    Dwarf *dwarf;        /* see hp_image_dwarf */
};

/* The descriptor may be closed afterwards. */
hp_error *hp_image_open(hp_arena *arena, int fd, hp_image **image);
hp_error *hp_image_from_memory(hp_arena *arena, void *bytes, size_t size, hp_image **image);

uint64_t hp_image_entry(const hp_image *image);
const Elf64_Phdr *hp_image_segment(const hp_image *image, uint32_t type);
/* The file's bytes from this address to the end of their segment, or NULL. */
const uint8_t *hp_image_bytes(const hp_image *image, uint64_t address, size_t *available);
/* A section's addresses. Empty if there is no such section. */
hp_range hp_image_section(const hp_image *image, const char *name);
/* A section's bytes as they are in the file. NULL if it has none, or they lie beyond the end. */
const uint8_t *hp_image_section_bytes(const hp_image *image, const char *name, size_t *size);
/* The executable sections; the executable segments if it has no section headers. */
hp_error *hp_image_code(const hp_image *image, hp_ranges *code);
/* Where the headers and contents end in the file. */
uint64_t hp_image_extent(const hp_image *image);
