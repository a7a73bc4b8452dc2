/* Code that keeps a thread's registers on its stack, below a frame that x29 points to. */
#pragma once

#include "arch/aarch64/words.h"

/* What the local processor has. */
bool a64_has_sve(void);
bool a64_has_bti(void);
bool a64_has_sme(void);
bool a64_has_permission_overlays(void);

typedef struct {
    uint32_t general, vectors;
    bool has_status;  /* the flags, and the floating-point status and control; changes x16 */
    bool is_scalable; /* all of SVE's registers, in place of `vectors` */
} a64_saved;

/* The two must be emitted with the same sp. */
void a64_put_save(hp_buffer *code, a64_saved what);
void a64_put_restore(hp_buffer *code, a64_saved what);
/* How far a64_put_save lowers sp, without SVE. */
unsigned a64_save_size(a64_saved what);
