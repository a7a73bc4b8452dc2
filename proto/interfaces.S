/* The interface files, as strings. */
.macro text name, file
    .globl \name
\name:
    .incbin "\file"
    .byte 0
.endm

    .section .rodata
text proto_hotpatch_interface, "proto/io.hotpatch.varlink"
text proto_service_interface, "proto/org.varlink.service.varlink"

    .section .note.GNU-stack, "", %progbits
