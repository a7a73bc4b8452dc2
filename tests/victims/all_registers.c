/* Callers that keep a value in every scratch register across a call of `callee`, and pass it stack
 * arguments of many sizes. Each spoil_NAME can stand in for `callee`, and changes that register.
 * Compile it with -g, which tells that `callee` has no result. */
#include "harness.h"

#include <stddef.h>

#define WORDS "0, 1, 2, 3, 15, 16, 17, 18, 511, 512"

enum {
    MAX_WORDS = 512
};

uint64_t given_words[MAX_WORDS], received_words[MAX_WORDS];
int is_replaced;

#ifdef __aarch64__
#include "all_registers_aarch64.h"
#else
#include "all_registers_x86_64.h"
#endif

typedef struct {
    uint64_t general[GENERAL_COUNT], vectors[VECTOR_COUNT][2];
    uint64_t stack_pointer;
} registers;

registers given, received, kept;

typedef struct {
    void (*call)(void);
    size_t words;
} caller;

extern const caller callers[];

static uint64_t fresh_value(void) {
    static uint64_t last;
    return last += UINT64_C(0x9e3779b97f4a7c15);
}

/* `depth` moves the stack, so that the arguments lie at each alignment. */
OPAQUE const char *fault_of(const caller *one, size_t depth) {
    const size_t size = offsetof(registers, stack_pointer);
    /* `observe` reads this far up the stack, whatever was passed. */
    volatile char *room = __builtin_alloca(sizeof received_words + depth);
    room[0] = 0;
    for (size_t i = 0; i < size; i += sizeof(uint64_t))
        memcpy((char *)&given + i, &(uint64_t){fresh_value()}, sizeof(uint64_t));
    for (size_t i = 0; i < one->words; i++)
        given_words[i] = fresh_value();
    one->call();
    forget_saved_vectors();
    if (memcmp(&kept, &given, size) != 0)
        return "a register was not kept";
    if (!is_replaced)
        return NULL;
    if (memcmp(&received, &given, size) != 0)
        return "a register did not arrive";
    if (memcmp(received_words, given_words, one->words * sizeof *given_words) != 0)
        return "a stack argument did not arrive";
    if (received.stack_pointer % KEPT_ALIGNMENT != (given.stack_pointer & (KEPT_ALIGNMENT - 16)))
        return "the arguments lost their alignment";
    return NULL;
}

/* How many calls went to a spoiler; or -1 after a fault. */
PROBE(replaced_calls) {
    long count = 0;
    for (const caller *one = callers; one->call; one++)
        for (size_t depth = 0; depth < 64; depth += 16) {
            const char *fault = fault_of(one, depth);
            if (fault) {
                fprintf(stderr, "%s, with %zu words\n", fault, one->words);
                return -1;
            }
            count += is_replaced;
        }
    return count;
}
