/* Errors are values: NULL is success, anything else belongs to the receiver. */
#pragma once

#include <hotpatch/hotpatch.h>

typedef struct hotpatch_error {
    hotpatch_code code;
    int errnum;
    char *message;
} hp_error;

#define HP_PRINTF(index) __attribute__((format(printf, (index), (index) + 1)))
#define HP_ERROR __attribute__((returns_nonnull, warn_unused_result))

HP_ERROR HP_PRINTF(2) hp_error *hp_fail(hotpatch_code code, const char *format, ...);
/* Appends errno's text, and takes the code from it. */
HP_ERROR HP_PRINTF(1) hp_error *hp_fail_errno(const char *format, ...);
/* Puts context in front of the message. */
HP_ERROR HP_PRINTF(2) hp_error *hp_explain(hp_error *error, const char *format, ...);
HP_ERROR hp_error *hp_out_of_memory(void);

/* Version 14 of the analyser does not read returns_nonnull. */
#ifdef __clang_analyzer__
static inline hp_error *hp_never_null(hp_error *error) {
    if (!error)
        __builtin_unreachable();
    return error;
}
#define hp_fail(...) hp_never_null(hp_fail(__VA_ARGS__))
#define hp_fail_errno(...) hp_never_null(hp_fail_errno(__VA_ARGS__))
#define hp_explain(...) hp_never_null(hp_explain(__VA_ARGS__))
#define hp_out_of_memory() hp_never_null(hp_out_of_memory())
#endif

#define hp_refuse(...) hp_fail(HOTPATCH_REFUSED, __VA_ARGS__)

/* Frees the error of a step whose failure is itself an answer. */
__attribute__((warn_unused_result)) bool hp_succeeded(hp_error *error);
/* Frees the error of a step that is allowed to fail. */
void hp_ignore(hp_error *error);
/* Keeps the first of two errors, as after a clean-up that had to run either way. */
hp_error *hp_first_error(hp_error *first, hp_error *second);

#define HP_TRY(call)                                                                               \
    do {                                                                                           \
        hp_error *failure_ = (call);                                                               \
        if (failure_)                                                                              \
            return failure_;                                                                       \
    } while (0)

/* A state that only a fault of ours can break. The library never exits, so it returns an error. */
#define HP_ASSERT(condition)                                                                       \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return hp_fail(HOTPATCH_FAILED, "internal error at %s:%d: %s does not hold", __FILE__, \
                           __LINE__, #condition);                                                  \
    } while (0)
