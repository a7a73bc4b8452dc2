/* Adds up the variables of thread_local_library.c and thread_local_user.c, and 640 from arguments
 * that stay in integer and vector registers across those accesses. */
#include <hotpatch/patch.h>

extern __thread long own, calls;
/* Two hidden variables are found from the start of their block. */
extern __thread long first_private __attribute__((visibility("hidden")));
extern __thread long second_private __attribute__((visibility("hidden")));

static long fixed(long a, long b, long c, long d) {
    double product = (double)(b * c);
    __asm__ volatile("" : "+x"(product), "+r"(d)::"memory");
    long sum = calls + own + first_private + second_private;
    __asm__ volatile("" : "+x"(product), "+r"(d) : "r"(sum));
    return sum + (long)product + d + (a - 10);
}

HOTPATCH_REPLACE("total", fixed);
