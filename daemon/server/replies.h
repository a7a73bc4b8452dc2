/* A worker's side of the connection: the replies that it sends to one call. */
#pragma once

#include "proto/varlink.h"

#include <stdint.h>

typedef struct {
    int fd;
    bool is_oneway;
    bool may_stream; /* replies with `continues` may precede the last */
    uint64_t next_progress;
    json_t *decisions; /* those that have not been sent yet */
} reply_stream;

/* Takes the parameters. It sends nothing if the last such reply asked for a longer `interval_ms`,
 * or if the caller is not reading. */
void replies_send_progress(reply_stream *self, json_t *parameters, uint64_t interval_ms);
/* A verbose_receiver. A line that cannot be sent at once goes with a later reply. */
void replies_add_decision(void *context, const char *line);
/* Sends the last reply. False if the caller did not receive it. The reply is not freed: the caller
 * may be waiting for the worker's exit, which frees a large one sooner. */
bool replies_finish(reply_stream *self, json_t *reply);
