/* The code that jit.c generates on x86-64. An inline cache passes its class in rax. */
#define PUT(bytes) put(bytes, sizeof(bytes) - 1)

static void put_distance(const void *target) {
    put_number((uintptr_t)target - (uintptr_t)cursor - 4, 4);
}

static void put_check(void) {
    PUT("\x48\x3b\x07\x0f\x85"); /* cmp rax, [rdi]; jne */
    put_distance(miss_stub);
    PUT("\x0f\x1f\x80\0\0\0\0");
}

static void put_baseline(const uint64_t *result) {
    PUT("\x55\x48\x89\xe5\x48\x83\xe4\xf0\x48\xb8"); /* a frame, with no unwind table */
    put_number((uintptr_t)count_invocation, 8);
    PUT("\xff\xd0\x48\x8b\x05"); /* call rax; load from the pool */
    put_distance(result);
    PUT("\xc9\xc3");
}

static void put_return(uint64_t result) {
    PUT("\xb8");
    put_number(result, 4);
    PUT("\xc3");
}

static void put_other_return_of_7(void) {
    PUT("\x31\xc0\xb0\x07\x90\xc3");
}

static void put_traps_until(const uint8_t *end) {
    while (cursor < end)
        PUT("\xcc");
}

static void put_miss_stub(void) {
    PUT("\x50\x48\xb8");
    put_number((uintptr_t)resolve_miss, 8);
    PUT("\xff\xd0\x59\xc3");
}

/* The bare caller leaves the stack misaligned. */
static void put_caller_start(int caller) {
    if (caller != BARE_CALLER)
        PUT("\x50");
    PUT("\xb8\0\0\0\0"); /* the class that the inline cache expects */
}

static void put_call(int caller, const void *target) {
    if (caller == SLOT_CALLER)
        PUT("\xff\x15");
    else
        PUT("\xe8");
    put_distance(target);
}

static void put_caller_end(int caller) {
    if (caller != BARE_CALLER)
        PUT("\x59");
    PUT("\xc3");
}
