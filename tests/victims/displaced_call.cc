/* The call in f lies among the bytes that a jump at its entry overwrites. */
extern "C" {
OPAQUE long thrower(long x) {
    throw x;
}

ASSEMBLY(f, "push rbx; .cfi_def_cfa_offset 16; .cfi_offset 3, -16; call thrower; "
            "pop rbx; .cfi_def_cfa_offset 8; ret");
}

PROBE(f) {
    try {
        return f(x);
    } catch (long thrown) {
        return -thrown;
    }
}
