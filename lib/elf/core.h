/* A core file: the memory of a process that has ended. */
#pragma once

#include "base/range.h"

#include <sys/types.h>

typedef struct {
    hp_range range;  /* in the process */
    uint64_t offset; /* in the file */
    uint64_t stored; /* how many of its first bytes the file has */
    bool is_code;    /* readable and executable, and not writable */
} hp_core_segment;

typedef struct {
    int fd;
    pid_t pid;
    char command[17];
    bool is_cut_short;
    bool has_jvm;
    HP_VECTOR(hp_core_segment) segments; /* sorted */
} hp_core;

/* The descriptor must stay open. */
hp_error *hp_core_open(hp_arena *arena, int fd, hp_core *core);
/* False unless the file has all of these bytes. */
bool hp_core_read(const hp_core *core, uint64_t address, void *bytes, size_t size);
