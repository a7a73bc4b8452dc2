/* Replaces `session` of victims/coroutine.c with one that uses a page after each step. The unload
 * hook unmaps that page. */
#include <hotpatch/patch.h>
#include <sys/mman.h>

extern long rounds;
static volatile char *page;

static int load(void) {
    page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return page == MAP_FAILED;
}

static void unload(void) {
    munmap((void *)page, 1);
    rounds += 1000;
}

static void fixed(long (*step)(void)) {
    step();
    *page = 1;
}

HOTPATCH_ON_LOAD(load);
HOTPATCH_ON_UNLOAD(unload);
HOTPATCH_REPLACE("session", fixed);
