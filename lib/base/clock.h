/* Monotonic time, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define HP_US UINT64_C(1000)
#define HP_MS (1000 * HP_US)
#define HP_SECOND (1000 * HP_MS)

static inline struct timespec hp_timespec(uint64_t ns) {
    return (struct timespec){(time_t)(ns / HP_SECOND), (long)(ns % HP_SECOND)};
}

static inline uint64_t hp_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * HP_SECOND + (uint64_t)now.tv_nsec;
}

static inline void hp_sleep(uint64_t ns) {
    struct timespec span = hp_timespec(ns);
    nanosleep(&span, NULL);
}
