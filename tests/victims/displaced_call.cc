/* A jump at the entry of f overwrites the start of its frame, and on x86 its call too. */
extern "C" {
OPAQUE long thrower(long x) {
    throw x;
}

#ifdef __aarch64__
ASSEMBLY(f, PUSH_FRAME "bl thrower; " POP_FRAME "ret");
#else
ASSEMBLY(f, "push rbx; .cfi_def_cfa_offset 16; .cfi_offset 3, -16; call thrower; "
            "pop rbx; .cfi_def_cfa_offset 8; ret");
#endif
}

PROBE(f) {
    try {
        return f(x);
    } catch (long thrown) {
        return -thrown;
    }
}
