/* An allocator to link into hooked.c. No name but those of its interface says what it is. It ends
 * the process where a real one would deadlock. */
#include <stdbool.h>

static _Alignas(16) char heap[1 << 24];
static size_t used;
static int taken;
static volatile bool is_slow;

static void dawdle(void) {
    char line[8];
    if (write(STDOUT_FILENO, "\n", 1) != 1 || read(STDIN_FILENO, line, sizeof line) < 0)
        abort();
}

OPAQUE void *refill(size_t size) {
    if (__atomic_exchange_n(&taken, 1, __ATOMIC_ACQUIRE))
        abort();
    if (is_slow) {
        is_slow = false;
        dawdle();
    }
    void *block = heap + used;
    used += (size + 15) & ~(size_t)15;
    __atomic_store_n(&taken, 0, __ATOMIC_RELEASE);
    return block;
}

void *malloc(size_t size) {
    return refill(size);
}

void *calloc(size_t nmemb, size_t size) {
    return refill(nmemb * size);
}

void free(void *ptr) {}

/* Nothing in the interface leads here. */
OPAQUE void housekeeping(void) {
    char line[8];
    if (__atomic_exchange_n(&taken, 1, __ATOMIC_ACQUIRE) || write(STDOUT_FILENO, "\n", 1) != 1 ||
        read(STDIN_FILENO, line, sizeof line) < 0)
        abort();
    __atomic_store_n(&taken, 0, __ATOMIC_RELEASE);
}

PROBE(slow_malloc) {
    is_slow = true;
    void *volatile block = malloc(1);
    free(block);
    return 0;
}

PROBE(housekeeping) {
    housekeeping();
    return 0;
}
