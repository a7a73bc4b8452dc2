/* The interface's Options as the library's. */
#pragma once

#include <hotpatch/hotpatch.h>
#include <jansson.h>

/* Sets the fields that `given` speaks of, which must outlive them. False without memory. */
bool options_read(const json_t *given, hotpatch_options *options);
void options_clear(hotpatch_options *options);
uint64_t options_timeout_ms(const hotpatch_options *options);
/* How many seconds a worker may live. */
unsigned options_deadline(const hotpatch_options *options);
