/* Puts a relocatable object together. The same calls give the same bytes. */
#pragma once

#include "base/buffer.h"

#include <elf.h>

/* Sections and symbols are numbered from 1, in the order in which they were added. */
typedef struct {
    const char *name;
    uint32_t type;
    uint64_t flags, alignment;
    hp_buffer contents; /* of SHT_NOBITS, only the size counts */
    HP_VECTOR(Elf64_Rela) relocations;
} hp_new_section;

typedef struct {
    const char *name;
    uint8_t type;
    bool is_weak;
    uint32_t section; /* 0 if it is undefined; all others are local */
    uint64_t value, size;
} hp_new_symbol;

typedef struct {
    hp_arena *arena;
    HP_VECTOR(hp_new_section) sections;
    HP_VECTOR(hp_new_symbol) symbols;
} hp_writer;

hp_error *hp_write_section(hp_writer *writer, hp_new_section section, uint32_t *number);
hp_error *hp_write_symbol(hp_writer *writer, hp_new_symbol symbol, uint32_t *number);
hp_error *hp_write_relocation(hp_writer *writer, uint32_t section, uint64_t offset, uint32_t type,
                              uint32_t symbol, int64_t addend);
/* Valid until the next section is added. */
hp_buffer *hp_written(hp_writer *writer, uint32_t section);
hp_error *hp_finish_object(hp_writer *writer, hp_buffer *file);
