/* The patches for tests/victims/chaos.c. The test picks one by defining its name. */
#include <hotpatch/patch.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((used)) static long two(long x) {
    return 2;
}

__attribute__((used)) static long three(long x) {
    return 3;
}

/* Each of these sites can be written while threads run. */
#if defined(PATCH_live) || defined(PATCH_all)
HOTPATCH_REPLACE("first", two);
HOTPATCH_REPLACE("second", two);
#ifndef __aarch64__
HOTPATCH_CALL("calls+6", two);
HOTPATCH_IMMEDIATE("constant+0", 2);
#elif defined(PATCH_live)
HOTPATCH_CALL("calls+8", two);
HOTPATCH_NEVER("constant+4");
#else
HOTPATCH_CALL("calls+8", two);
HOTPATCH_IMMEDIATE("constant+16", 2); /* but for this one */
#endif
#endif

/* This adds a site that needs a stop, and hooks that change the vector registers. */
#ifdef PATCH_all
static int load(void) {
    char text[32];
    return snprintf(text, sizeof text, "%f", 1.5) < 0;
}

static void unload(void) {
#ifdef __aarch64__
    __asm__ volatile("movi v7.2d, #0; movi v31.2d, #0" ::: "v7", "v31");
#else
    __asm__ volatile("pxor %%xmm15, %%xmm15" ::: "xmm15");
#endif
}

HOTPATCH_REPLACE("split", two);
HOTPATCH_ON_LOAD(load);
HOTPATCH_ON_UNLOAD(unload);
#endif

#ifdef PATCH_next
HOTPATCH_REPLACE("first", three);
HOTPATCH_REPLACE("split", three);
#endif

/* A thread is nearly always in `slow`, so it has to be parked on its way out. */
#ifdef PATCH_parked
static long nap(long x) {
    usleep(200);
    return 2;
}

HOTPATCH_REPLACE("first", two);
HOTPATCH_REPLACE("second", two);
HOTPATCH_REPLACE("slow", nap);
#endif
