/* An executable or shared library. Addresses here are the file's own, before any load bias. */
#pragma once

#include "base/range.h"

#include <elf.h>

typedef struct Elf Elf;

typedef struct {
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
} hp_image;

/* The descriptor may be closed afterwards. */
hp_error *hp_image_open(hp_arena *arena, int fd, hp_image **image);
hp_error *hp_image_from_memory(hp_arena *arena, void *bytes, size_t size, hp_image **image);

uint64_t hp_image_entry(const hp_image *image);
const Elf64_Phdr *hp_image_segment(const hp_image *image, uint32_t type);
/* The file's bytes from this address to the end of their segment, or NULL. */
const uint8_t *hp_image_bytes(const hp_image *image, uint64_t address, size_t *available);
/* Empty if there is no such section. */
hp_range hp_image_section(const hp_image *image, const char *name);
/* The executable sections; the executable segments if it has no section headers. */
hp_error *hp_image_code(const hp_image *image, hp_ranges *code);
/* The name of the separate debug file, or NULL. */
const char *hp_image_debuglink(const hp_image *image, uint32_t *checksum);
uint32_t hp_image_checksum(const hp_image *image);
/* Where the headers and contents end in the file. */
uint64_t hp_image_extent(const hp_image *image);
