/* What this machine's processor has, according to CPUID. Targets run on the same one. */
#pragma once

#include "arch/arch.h"

/* The two constants with which a template saves the floating-point and vector registers. */
typedef struct {
    uint64_t components; /* XSAVE's mask; 0 on a processor that has only FXSAVE */
    uint64_t size;       /* of the save area */
} hp_save_area;

/* For the registers that compilers use unasked: x87, SSE, AVX, AVX-512 and APX. It leaves out AMX's
 * 8 KiB, which a small stack of the target's may not have room for. */
hp_save_area hp_save_area_for_compiled_code(void);
/* For all state that the kernel has enabled. */
hp_save_area hp_save_area_for_everything(void);

bool hp_has_protection_keys(void);
bool hp_has_rdpid(void);
