/* Converts the interface's Options to the library's hotpatch_options. */
#pragma once

#include <hotpatch/hotpatch.h>
#include <jansson.h>

#define OPTIONS_DEFAULT_TIMEOUT_MS UINT64_C(5000)

/* The name of an option whose value is out of range, or NULL. The types are checked elsewhere. */
const char *options_out_of_range(const json_t *given);
/* Sets the fields that Options has. `given` must outlive them. False if memory ran out. */
bool options_read(const json_t *given, hotpatch_options *options);
void options_clear(hotpatch_options *options);
uint64_t options_timeout_ms(const hotpatch_options *options);
/* How many seconds a worker may live, however busy it is. */
unsigned options_deadline(const hotpatch_options *options);
