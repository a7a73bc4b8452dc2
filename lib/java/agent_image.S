/* The agent's shared object, as bytes. */
    .section .rodata
    .globl hp_agent_image, hp_agent_image_size
    .hidden hp_agent_image, hp_agent_image_size
    .balign 8
hp_agent_image_size:
    .quad .Lend - hp_agent_image
hp_agent_image:
    .incbin AGENT
.Lend:

    .section .note.GNU-stack, "", @progbits
