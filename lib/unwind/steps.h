/* A cache, by code address, of how to get from a frame to its caller's. Nearly all frames follow
 * one simple kind of rule, and most addresses recur in many threads. */
#pragma once

#include "program/program.h"

typedef struct {
    uint64_t address;
    enum {
        HP_FRAME_PLAIN = 1, /* `rule` is all that it takes */
        HP_FRAME_ROOT,      /* its table says that it has no caller */
        HP_FRAME_NO_TABLES,
        HP_FRAME_INTRICATE /* only libunwind can step over it */
    } kind;
    hp_frame_rule rule;
} hp_frame_step;

typedef struct hp_frame_steps hp_frame_steps;

hp_error *hp_frame_steps_new(hp_program *program, hp_frame_steps **steps);
/* The result is valid until the next call. */
const hp_frame_step *hp_frame_step_at(hp_frame_steps *steps, uint64_t address);
/* Reads the rules in a patch's tables. Without them, its frames count as intricate. */
hp_error *hp_frame_steps_learn(hp_frame_steps *steps, const hp_frames *frames);
