/* How to get from a frame to its caller's, remembered for each address. Nearly all frames follow
 * one simple rule, and threads share most of theirs. */
#pragma once

#include "program/program.h"

typedef struct {
    uint64_t address;
    enum {
        HP_FRAME_PLAIN = 1,
        HP_FRAME_ROOT,
        HP_FRAME_NO_TABLES,
        HP_FRAME_INTRICATE /* it takes libunwind */
    } kind;
    hp_frame_rule rule;
} hp_frame_step;

typedef struct hp_frame_steps hp_frame_steps;

hp_error *hp_frame_steps_new(hp_program *program, hp_frame_steps **steps);
/* Valid until the next call. */
const hp_frame_step *hp_frame_step_at(hp_frame_steps *steps, uint64_t address);
