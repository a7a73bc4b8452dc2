/* The destructor of its global calls the plug-in. */
#include <hotpatch/patch.h>

extern "C" long count(void);

static struct counted {
    ~counted() {
        count();
    }
} global;

static long seven(long) {
    return 7;
}

HOTPATCH_REPLACE("price", seven);
