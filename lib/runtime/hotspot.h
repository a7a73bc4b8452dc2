/* Reading HotSpot's C++ objects from outside, through the gHotSpotVMStructs and gHotSpotVMTypes
 * tables that it exports for debuggers. */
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
/* As hp_vm_open, but it refuses a process that is not HotSpot. */
hp_error *hp_vm_require(hp_program *program, hp_vm *vm);

/* Looks up a field. The name "" gives the size of the type itself. */
hp_vm_field hp_vm_field_of(const hp_vm *vm, const char *type, const char *name);
/* These give 0 for a field that cannot be read. For a static field, `object` is 0. */
uint64_t hp_vm_read(const hp_vm *vm, uint64_t object, hp_vm_field field);
uint64_t hp_vm_get(const hp_vm *vm, uint64_t object, const char *type, const char *name);
/* The string at this address in libjvm's file, or "". */
const char *hp_vm_text(const hp_vm *vm, uint64_t address);
/* Reads a boolean -XX flag. False if the JVM has no such flag. */
bool hp_vm_flag(const hp_vm *vm, const char *name, bool *value);
hp_range hp_vm_code_cache(const hp_vm *vm);
