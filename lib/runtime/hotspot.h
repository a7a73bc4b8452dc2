/* HotSpot's description of its own data, which it exports for debuggers. */
#pragma once

#include "program/program.h"

/* A size of 0 means that this release of the JVM has no such field. */
typedef struct {
    uint64_t offset; /* the address, if it is static */
    uint64_t size;
} hp_vm_field;

typedef struct {
    const char *type, *name;
    hp_vm_field field;
} hp_vm_entry;

typedef struct {
    hp_program *program;
    hp_module *library; /* NULL if the process is not HotSpot */
    HP_VECTOR(hp_vm_entry) entries;
} hp_vm;

hp_error *hp_vm_open(hp_program *program, hp_vm *vm);
/* The same, but it refuses any other process. */
hp_error *hp_vm_require(hp_program *program, hp_vm *vm);

/* With the name "", the type's own size. */
hp_vm_field hp_vm_field_of(const hp_vm *vm, const char *type, const char *name);
/* 0 if it cannot be read. A static field has no object. */
uint64_t hp_vm_read(const hp_vm *vm, uint64_t object, hp_vm_field field);
uint64_t hp_vm_get(const hp_vm *vm, uint64_t object, const char *type, const char *name);
/* A string constant of the JVM's own, or "". */
const char *hp_vm_text(const hp_vm *vm, uint64_t address);
/* False if the JVM has no such flag. */
bool hp_vm_flag(const hp_vm *vm, const char *name, bool *value);
hp_range hp_vm_code_cache(const hp_vm *vm);
