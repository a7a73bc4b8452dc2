/* A forked process that sends JSON back to its parent. */
#pragma once

#include "proto/varlink.h"

typedef struct {
    pid_t pid; /* 0 in the child itself */
    int fd;
    proto_inbox inbox;
} child;

/* Returns in both processes. */
bool child_fork(child *made);
/* Reads once, and appends the whole messages. False once the child has closed its end. */
bool child_receive(child *self, json_t *messages);
/* Its wait status. */
int child_reap(child *self);
/* Kills it without waiting, since it may be stuck in the kernel. */
void child_abandon(child *self);
