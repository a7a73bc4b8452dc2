/* Backtraces as text, for messages. */
#include "program/code.h"
#include "program/resolve.h"
#include "unwind/stack.h"

enum {
    FRAMES_SHOWN = 16
};

static const char *add_name(hp_program *program, const char *text, uint64_t address) {
    return hp_format(program->arena, "%s%s%s", text, *text ? " <- " : "",
                     hp_describe(program, address));
}

static uint64_t function_start(hp_program *program, hp_frame frame) {
    hp_function function;
    return hp_function_at(program, hp_frame_address(frame), &function) ? function.range.start
                                                                       : frame.pc;
}

const char *hp_backtrace_text(hp_program *program, const hp_backtrace *frames) {
    const char *text = "";
    for (size_t i = 0; i < frames->count && i < FRAMES_SHOWN; i++)
        text = add_name(program, text, function_start(program, frames->items[i]));
    return frames->count > FRAMES_SHOWN ? hp_format(program->arena, "%s <- ...", text) : text;
}

const char *hp_verdict_text(hp_program *program, const hp_verdict *verdict) {
    const char *text = "";
    bool shows_obstacle = false;
    for (size_t i = 0; i < verdict->frame_count && i < FRAMES_SHOWN; i++) {
        hp_frame frame = {verdict->frames[i], .was_interrupted = i == 0};
        bool is_obstacle = frame.pc == verdict->obstacle;
        shows_obstacle = shows_obstacle || is_obstacle;
        text = add_name(program, text, is_obstacle ? frame.pc : function_start(program, frame));
    }
    if (shows_obstacle || !verdict->obstacle)
        return text;
    return hp_format(program->arena, "%s <- ... <- %s%s", text,
                     hp_describe(program, verdict->obstacle),
                     verdict->was_scanned ? " (found by a scan: the stack cannot be unwound)" : "");
}
