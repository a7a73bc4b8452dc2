/* The shared object that bridge/ builds. */
    .section .rodata
    .globl hp_bridge_image, hp_bridge_image_end
    .hidden hp_bridge_image, hp_bridge_image_end
hp_bridge_image:
    .incbin BRIDGE
hp_bridge_image_end:

    .section .note.GNU-stack, "", %progbits
