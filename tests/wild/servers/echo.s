# A PC boot sector that sends back what arrives at its serial port, and halts in between.
    .code16
    .intel_syntax noprefix
    .set DATA, 0x3f8
    .set INTERRUPTS, DATA + 1
    .set MODEM, DATA + 4
    .set STATUS, DATA + 5
    .set PIC, 0x20
    .set IRQ_4_VECTOR, 12 * 4
    .set HANDLER, 0x100

    .macro put port, value
    mov dx, \port
    mov al, \value
    out dx, al
    .endm

    .macro test_status bit
    mov dx, STATUS
    in al, dx
    test al, \bit
    .endm

start:
    cli
    xor ax, ax
    mov ds, ax
    mov dword ptr [IRQ_4_VECTOR], 0x7c00 + HANDLER
    put PIC + 1, 0xef       # only IRQ 4
    put INTERRUPTS, 1       # when a byte arrives
    put MODEM, 8
    put 0xe9, '!'           # tells the test, through the debug console, that the port is set up
sleep:
    test_status 1
    jnz echo
    sti                     # takes effect only after the next instruction, so no byte is missed
    hlt
    cli
    jmp sleep
echo:
    test_status 0x20        # room to send?
    jz echo
    mov dx, DATA
    in al, dx
    out dx, al
    jmp sleep

    .org HANDLER
    put PIC, 0x20
    iret

    .org 510
    .word 0xaa55
