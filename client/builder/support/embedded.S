/* The files that hotpatch-build hands to compilers, so that it works wherever it is installed. */
.macro embed name, file
    .globl \name, \name\()_end
\name:
    .incbin "\file"
\name\()_end:
.endm

    .section .rodata
embed embedded_patch_h, "lib/include/hotpatch/patch.h"
embed embedded_shadow_h, "lib/include/hotpatch/shadow.h"
embed embedded_preload, PRELOAD

    .section .note.GNU-stack, "", @progbits
