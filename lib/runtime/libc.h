/* Which code in a process belongs to the C library and the allocator, and so may hold their locks.
 * Modules are known by what they define, not by their file names. */
#pragma once

#include "runtime/call_graph.h"

typedef struct {
    hp_program *program;
    /* The C library, the dynamic linker, and libraries that allocate or unwind. */
    hp_ranges libraries;
    uint64_t start_main, errno_location, set_cancel_state; /* those functions, or 0 */
    bool may_cancel;                                       /* the program can call pthread_cancel */
    bool is_static;
    bool is_anonymous;      /* static and stripped: nothing tells the library from the program */
    bool has_own_allocator; /* in the executable; a static program has the library's there */
    hp_closure allocator;   /* all that such an allocator runs */
    hp_closure allocator_entries; /* malloc and its kin, wherever they are, and fork */
    /* Public functions that hold no lock of the library's while they wait. */
    hp_closure waits;
    /* Those that hold only the lock of the stream that they read. */
    hp_closure stream_reads;
} hp_libc;

/* It reads code, so do it before any thread is stopped. */
hp_error *hp_libc_read(hp_program *program, hp_libc *libc);
bool hp_is_libc_code(const hp_libc *libc, uint64_t address);
