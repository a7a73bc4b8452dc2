/* The values of hp_instruction.vector_size. */
#pragma once

enum {
    VECTOR_SIZE = 16,
    SCALABLE_VECTOR_SIZE = 32 /* stands for any length that SVE may have */
};
