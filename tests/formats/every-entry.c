/* Uses every macro once. */
#include <hotpatch/patch.h>

extern long other;
static long (*original)(long);
static long own_data = 2;

static long replacement(long x) {
    return x + other;
}

static long wrapper(long x) {
    return original(x) + 1;
}

static int load(void) {
    return 0;
}

static void unload(void) {}

HOTPATCH_INFO("every-entry", "One of each");
HOTPATCH_REPLACE("a", replacement);
HOTPATCH_WRAP("b", wrapper, original);
HOTPATCH_RETURN("c", -1);
HOTPATCH_TRAP("d");
HOTPATCH_CALL("e+1", replacement);
HOTPATCH_SKIP_CALL("e+2");
HOTPATCH_JUMP("e+3", "e+30");
HOTPATCH_ALWAYS("e+4");
HOTPATCH_NEVER("e+5");
HOTPATCH_FAR("e+6", replacement);
HOTPATCH_IMPORT("lib.so:f", replacement);
HOTPATCH_IMMEDIATE("e+7", 1000);
HOTPATCH_DISPLACEMENT("e+8", 16);
HOTPATCH_REFERENCE("e+9", &own_data);
HOTPATCH_NOP_TO_JUMP("e+10", "e+30");
HOTPATCH_NOP_TO_CALL("e+11", replacement);
HOTPATCH_DATA("g", 7);
HOTPATCH_POINTER("h+8", replacement);
HOTPATCH_PAIR("i", &own_data, replacement);
HOTPATCH_OFF_STACK("j");
HOTPATCH_BIND(other, "k.c:other");
HOTPATCH_ON_LOAD(load);
HOTPATCH_ON_UNLOAD(unload);
