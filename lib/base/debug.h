/* The log of a request's decisions, which --verbose shows.
 *
 * Lines are kept until the next flush, because the receiver may block, and must not do so while
 * threads of the target are held. Each calling thread has a log of its own. */
#pragma once

#include "base/error.h"

typedef void hp_debug_receiver(void *context, const char *line);

/* A NULL receiver turns the log off. */
void hp_debug_begin(hp_debug_receiver *receiver, void *context);
/* Call it only while no thread is held. */
void hp_debug_flush(void);
void hp_debug_end(void);

bool hp_debug_is_on(void);
HP_PRINTF(1) void hp_debug_add(const char *format, ...);

/* The arguments are not evaluated while the log is off. */
#define hp_debug(...) (hp_debug_is_on() ? hp_debug_add(__VA_ARGS__) : (void)0)
