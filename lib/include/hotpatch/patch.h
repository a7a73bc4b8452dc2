/* For patch authors. Each macro adds one entry to the object's table of sites.
 *
 *     static int price_fixed(int net) { ... }
 *     HOTPATCH_REPLACE("price", price_fixed);
 *
 * Build with: cc -O2 -g -fPIC -c fix.c
 * A `place` is a string such as "price", "libz.so.1:inflate", "util.c:parse" or "main+0x2c". */
#ifndef HOTPATCH_PATCH_H
#define HOTPATCH_PATCH_H

#include <stdint.h>

#define HOTPATCH_FORMAT 1
#define HOTPATCH_SECTION ".hotpatch"

/* Stored in patch files: a number never changes its meaning. */
enum hotpatch_operation {
    HOTPATCH_OP_INFO = 1,
    HOTPATCH_OP_REPLACE = 2,
    HOTPATCH_OP_WRAP = 3,
    HOTPATCH_OP_RETURN = 4,
    HOTPATCH_OP_TRAP = 5,
    HOTPATCH_OP_CALL = 6,
    HOTPATCH_OP_SKIP_CALL = 7,
    HOTPATCH_OP_JUMP = 8,
    HOTPATCH_OP_ALWAYS = 9,
    HOTPATCH_OP_NEVER = 10,
    HOTPATCH_OP_FAR = 11,
    HOTPATCH_OP_IMPORT = 12,
    HOTPATCH_OP_IMMEDIATE = 13,
    HOTPATCH_OP_DISPLACEMENT = 14,
    HOTPATCH_OP_REFERENCE = 15,
    HOTPATCH_OP_NOP_TO_JUMP = 16,
    HOTPATCH_OP_NOP_TO_CALL = 17,
    HOTPATCH_OP_DATA = 18,
    HOTPATCH_OP_POINTER = 19,
    HOTPATCH_OP_PAIR = 20,
    HOTPATCH_OP_OFF_STACK = 21,
    HOTPATCH_OP_BIND = 22,
    HOTPATCH_OP_ON_LOAD = 23,
    HOTPATCH_OP_ON_UNLOAD = 24,
    HOTPATCH_OP_BUILD = 25,
    HOTPATCH_OP_ORIGINAL = 26,
    HOTPATCH_OP_CVE = 27,
    /* Only hotpatch-build writes these. */
    HOTPATCH_OP_SYMBOL = 28,
    HOTPATCH_OP_REBUILT = 29,
    HOTPATCH_OP_MARKS = 30,
    HOTPATCH_OP_FIX = 31,
    HOTPATCH_OP_OPEN_FIX = 32,
    HOTPATCH_OP_EXPORT = 33
};

struct hotpatch_entry {
    uint32_t format;
    uint32_t operation;
    const char *place;
    const char *text;
    const volatile void *pointer;
    const volatile void *second;
    int64_t number;
};

#define HOTPATCH_PASTE_(a, b) a##b
#define HOTPATCH_NAME_(counter) HOTPATCH_PASTE_(hotpatch_entry_, counter)
#define HOTPATCH_ADDRESS_(pointer) (__extension__(const volatile void *)(pointer))
/* A floating-point value is stored as text, so it must be a plain literal such as 2.5. */
#define HOTPATCH_FLOAT_TEXT_(value)                                                                \
    (__builtin_classify_type(value) == __builtin_classify_type(0.0) ? #value : (const char *)0)
/* gcc would emit the entries backwards, and hooks run in the order of the table. */
#if defined(__GNUC__) && __GNUC__ >= 5 && !defined(__clang__)
#define HOTPATCH_IN_ORDER_ __attribute__((no_reorder))
#else
#define HOTPATCH_IN_ORDER_
#endif
/* The explicit alignment keeps compilers from padding between entries. */
#define HOTPATCH_ENTRY_(operation, place, text, pointer, second, number)                           \
    static struct hotpatch_entry HOTPATCH_NAME_(__COUNTER__) __attribute__((                       \
        used, section(HOTPATCH_SECTION), aligned(8))) = {HOTPATCH_FORMAT,                          \
                                                         HOTPATCH_OP_##operation,                  \
                                                         place,                                    \
                                                         text,                                     \
                                                         HOTPATCH_ADDRESS_(pointer),               \
                                                         HOTPATCH_ADDRESS_(second),                \
                                                         (int64_t)(number)}

#define HOTPATCH_INFO(name, description) HOTPATCH_ENTRY_(INFO, name, description, 0, 0, 0)
#define HOTPATCH_CVE(id) HOTPATCH_ENTRY_(CVE, id, 0, 0, 0, 0)

/* Pins, which hotpatch-build adds. The process must have loaded the build with this ID (in hex).
 * In the patch's places `module` then means that build, whatever its file is called. */
#define HOTPATCH_BUILD(module, build_id) HOTPATCH_ENTRY_(BUILD, module, build_id, 0, 0, 0)
/* What the place must hold when no patch is applied, in hex. */
#define HOTPATCH_ORIGINAL(place, bytes) HOTPATCH_ENTRY_(ORIGINAL, place, bytes, 0, 0, 0)

/* Function entries. `original` is a function-pointer variable of the patch, not initialised; it is
 * set to the code that the wrapper replaced. */
#define HOTPATCH_REPLACE(place, function) HOTPATCH_ENTRY_(REPLACE, place, 0, function, 0, 0)
#define HOTPATCH_WRAP(place, function, original)                                                   \
    HOTPATCH_ENTRY_(WRAP, place, 0, function, &(original), 0)
#define HOTPATCH_RETURN(place, value) HOTPATCH_ENTRY_(RETURN, place, 0, 0, 0, value)
#define HOTPATCH_TRAP(place) HOTPATCH_ENTRY_(TRAP, place, 0, 0, 0, 0)

/* Calls and jumps. A jump goes to another place in the process. */
#define HOTPATCH_CALL(place, function) HOTPATCH_ENTRY_(CALL, place, 0, function, 0, 0)
#define HOTPATCH_SKIP_CALL(place) HOTPATCH_ENTRY_(SKIP_CALL, place, 0, 0, 0, 0)
#define HOTPATCH_JUMP(place, destination) HOTPATCH_ENTRY_(JUMP, place, destination, 0, 0, 0)
#define HOTPATCH_ALWAYS(place) HOTPATCH_ENTRY_(ALWAYS, place, 0, 0, 0, 0)
#define HOTPATCH_NEVER(place) HOTPATCH_ENTRY_(NEVER, place, 0, 0, 0, 0)
#define HOTPATCH_FAR(place, function) HOTPATCH_ENTRY_(FAR, place, 0, function, 0, 0)
/* The place is "MODULE:SYMBOL": that module's calls of the symbol go to the function. */
#define HOTPATCH_IMPORT(place, function) HOTPATCH_ENTRY_(IMPORT, place, 0, function, 0, 0)

/* Operands. */
#define HOTPATCH_IMMEDIATE(place, value) HOTPATCH_ENTRY_(IMMEDIATE, place, 0, 0, 0, value)
#define HOTPATCH_DISPLACEMENT(place, offset) HOTPATCH_ENTRY_(DISPLACEMENT, place, 0, 0, 0, offset)
#define HOTPATCH_REFERENCE(place, pointer) HOTPATCH_ENTRY_(REFERENCE, place, 0, pointer, 0, 0)

/* No-ops of 5 bytes or more. All those of one patch flip together. */
#define HOTPATCH_NOP_TO_JUMP(place, destination)                                                   \
    HOTPATCH_ENTRY_(NOP_TO_JUMP, place, destination, 0, 0, 0)
#define HOTPATCH_NOP_TO_CALL(place, function) HOTPATCH_ENTRY_(NOP_TO_CALL, place, 0, function, 0, 0)

/* Data slots. Name the functions that read a pair with HOTPATCH_OFF_STACK. */
#define HOTPATCH_DATA(place, value)                                                                \
    HOTPATCH_ENTRY_(DATA, place, HOTPATCH_FLOAT_TEXT_(value), 0, 0, value)
#define HOTPATCH_POINTER(place, pointer) HOTPATCH_ENTRY_(POINTER, place, 0, pointer, 0, 0)
#define HOTPATCH_PAIR(place, first, second) HOTPATCH_ENTRY_(PAIR, place, 0, first, second, 0)

/* No thread may be in this function when the patch is applied or reverted. */
#define HOTPATCH_OFF_STACK(place) HOTPATCH_ENTRY_(OFF_STACK, place, 0, 0, 0, 0)

/* Binds an extern of the patch to a place, where its name alone is ambiguous or not C. */
#define HOTPATCH_BIND(symbol, place) HOTPATCH_ENTRY_(BIND, place, 0, &(symbol), 0, 0)

/* `int hook(void)` runs before the commit, and cancels it by returning nonzero.
 * `void hook(void)` runs after a revert. */
#define HOTPATCH_ON_LOAD(hook) HOTPATCH_IN_ORDER_ HOTPATCH_ENTRY_(ON_LOAD, 0, 0, hook, 0, 0)
#define HOTPATCH_ON_UNLOAD(hook) HOTPATCH_IN_ORDER_ HOTPATCH_ENTRY_(ON_UNLOAD, 0, 0, hook, 0, 0)

#endif
