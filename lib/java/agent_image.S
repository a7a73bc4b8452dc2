/* The agent's shared object, as bytes. It is empty in a build without a JDK. */
    .section .rodata
    .globl hp_agent_image, hp_agent_image_size
    .hidden hp_agent_image, hp_agent_image_size
    .balign 8
hp_agent_image_size:
    .quad .Lend - hp_agent_image
hp_agent_image:
#ifdef AGENT
    .incbin AGENT
#endif
.Lend:

    .section .note.GNU-stack, "", @progbits
