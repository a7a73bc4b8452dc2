/* A patch file: a relocatable object, read and checked so that later steps can trust it. */
#pragma once

#include "arch/relocation.h"

#include <elf.h>

typedef struct {
    uint64_t offset;
    const hp_relocation_type *type;
    uint32_t symbol;
    int64_t addend;
} hp_relocation;

typedef enum {
    HP_NOT_LOADED,
    HP_TEXT,
    HP_CONSTANTS,
    HP_FRAMES,
    HP_DATA,
} hp_section_role;

typedef struct {
    uint64_t value;
    uint32_t symbol;
} hp_symbol_start;

typedef struct {
    const char *name;
    hp_section_role role;
    bool holds_constructors;
    const uint8_t *bytes; /* NULL for zeros */
    uint64_t size, alignment;
    HP_VECTOR(hp_relocation) relocations; /* by offset */
    HP_VECTOR(hp_symbol_start) starts;    /* of its symbols that have a size, by value */
} hp_section;

typedef struct {
    const char *name;
    uint32_t section; /* 0 if undefined or absolute */
    bool is_undefined, is_weak, is_global;
    bool is_used; /* by loaded code or data, or by the table */
    uint8_t type;
    uint64_t value, size;
    const char *bound_to; /* a place from HOTPATCH_BIND, or NULL */
    uint64_t provided_at; /* its address in another patch of the same bundle, or 0 */
} hp_object_symbol;

/* A pointer in the table of sites. Symbol 0 with addend 0 is NULL. */
typedef struct {
    uint32_t symbol;
    int64_t addend;
} hp_pointer;

typedef struct {
    uint32_t operation;
    const char *place, *text; /* or NULL */
    hp_pointer pointer, second;
    int64_t number;
} hp_entry;

typedef struct {
    uint8_t *file;
    size_t file_size;
    HP_VECTOR(hp_section) sections;
    HP_VECTOR(hp_object_symbol) symbols;
    HP_VECTOR(hp_entry) entries;
} hp_object;

hp_error *hp_object_read(hp_arena *arena, const void *bytes, size_t size, hp_object *object);
/* Refuses a section of an object that holds relocations in any form but RELA. `symtab` is the index
 * of the object's symbol table. */
hp_error *hp_check_relocation_form(const Elf64_Shdr *header, const char *name, size_t symtab);
/* The named symbol that a pointer points to, or NULL. Compilers refer to a static by its section
 * and an offset. */
const hp_object_symbol *hp_object_pointee(const hp_object *object, hp_pointer pointer);
