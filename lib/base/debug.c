#include "base/debug.h"

#include "base/buffer.h"
#include "base/clock.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    LONGEST_LINE = 2048
};

static _Thread_local struct {
    hp_debug_receiver *receiver;
    void *context;
    uint64_t started;
    hp_arena arena;
    hp_buffer lines; /* each ends with a zero */
} pending;

void hp_debug_begin(hp_debug_receiver *receiver, void *context) {
    pending.receiver = receiver;
    pending.context = context;
    pending.started = hp_now();
}

bool hp_debug_is_on(void) {
    return pending.receiver;
}

void hp_debug_add(const char *format, ...) {
    char line[LONGEST_LINE];
    int length = snprintf(line, sizeof line,
                          "%.3f ms: ", (double)(hp_now() - pending.started) / (double)HP_MS);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line + length, sizeof line - (size_t)length, format, arguments);
    va_end(arguments);
    pending.lines.arena = &pending.arena;
    hp_put(&pending.lines, line, strlen(line) + 1);
}

void hp_debug_flush(void) {
    const char *text = (const char *)pending.lines.bytes;
    for (size_t at = 0; !pending.arena.exhausted && at < pending.lines.size;
         at += strlen(text + at) + 1)
        pending.receiver(pending.context, text + at);
    hp_arena_clear(&pending.arena);
    pending.lines = (hp_buffer){0};
}

void hp_debug_end(void) {
    hp_debug_flush();
    pending.receiver = NULL;
}
