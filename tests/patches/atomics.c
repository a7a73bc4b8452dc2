/* Replaces `f`. With 0 it tries each atomic operation in each size and order, and gives the number
 * of wrong results. Otherwise four threads each count that far, and it gives their sum. */
#include <hotpatch/patch.h>
#include <pthread.h>
#include <stdint.h>

#define OLD UINT64_C(0x8899aabbccddeeff)
#define OPERAND UINT64_C(0xf1e2d3c4b5a69788)

/* The neighbours of the cell must not change. */
#define CHECK(type, operation, result, stored)                                                     \
    {                                                                                              \
        static type cells[3];                                                                      \
        __typeof__(cells[0]) *cell = &cells[1], expected = (type)OLD;                              \
        *cell = expected;                                                                          \
        wrong += (type)(operation) != (type)(result);                                              \
        wrong += cells[0] || *cell != (type)(stored) || cells[2];                                  \
    }
#define UPDATE(type, name, order, stored)                                                          \
    CHECK(type, __atomic_##name(cell, (type)OPERAND, order), OLD, stored)
#define SWAP(type, order)                                                                          \
    __atomic_compare_exchange_n(cell, &expected, (type)OPERAND, 0, order, __ATOMIC_RELAXED)
#define OPERATIONS(type, order)                                                                    \
    UPDATE(type, exchange_n, order, OPERAND)                                                       \
    UPDATE(type, fetch_add, order, OLD + OPERAND)                                                  \
    UPDATE(type, fetch_and, order, (OLD & OPERAND))                                                \
    UPDATE(type, fetch_or, order, OLD | OPERAND)                                                   \
    UPDATE(type, fetch_xor, order, OLD ^ OPERAND)                                                  \
    CHECK(type, SWAP(type, order), 1, OPERAND)                                                     \
    CHECK(type, (expected++, SWAP(type, order) + expected), OLD, OLD)
#define ORDERS(type)                                                                               \
    static long check_##type(void) {                                                               \
        long wrong = 0;                                                                            \
        OPERATIONS(type, __ATOMIC_RELAXED)                                                         \
        OPERATIONS(type, __ATOMIC_ACQUIRE)                                                         \
        OPERATIONS(type, __ATOMIC_RELEASE)                                                         \
        OPERATIONS(type, __ATOMIC_SEQ_CST)                                                         \
        return wrong;                                                                              \
    }

ORDERS(int8_t)
ORDERS(int16_t)
ORDERS(int32_t)
ORDERS(int64_t)

static long check_pair(void) {
    static __uint128_t pair;
    const __uint128_t old = (__uint128_t)OLD << 64 | OPERAND;
    pair = old;
    long wrong = __sync_val_compare_and_swap(&pair, old + 1, 0) != old;
    wrong += __sync_val_compare_and_swap(&pair, OPERAND, 0) != old;
    wrong += __sync_val_compare_and_swap(&pair, old, ~old) != old;
    return wrong + (pair != ~old);
}

static long sum;

static void *count(void *rounds) {
    for (long i = 0; i < *(long *)rounds; i++)
        __atomic_fetch_add(&sum, 1, __ATOMIC_RELAXED);
    return NULL;
}

static long fixed(long x) {
    pthread_t threads[4];
    if (!x)
        return check_int8_t() + check_int16_t() + check_int32_t() + check_int64_t() + check_pair();
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, count, &x);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    return sum;
}

HOTPATCH_REPLACE("f", fixed);
