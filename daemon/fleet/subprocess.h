/* A watched child process that sends JSON messages, and its decisions, back to its parent. */
#pragma once

#include "daemon/watchdog.h"
#include "proto/varlink.h"

typedef struct {
    watchdog watchdog;
    int fd;
    proto_inbox inbox;
} subprocess;

/* Runs in the child, and writes its messages to `fd`. The result is the child's exit code. */
typedef int subprocess_work(void *context, int fd);

bool subprocess_start(subprocess *self, subprocess_work *work, void *context);
/* Reads once, and appends the complete messages. False once the child has closed its end. */
bool subprocess_receive(subprocess *self, json_t *messages);
/* Waits for the child's exit, and returns the signal that caused it, or 0. */
int subprocess_reap(const subprocess *self);
/* Does not wait: a child that has not been reaped may be stuck in the kernel. */
void subprocess_clear(subprocess *self);
