/* Waits for the end of each process that holds an installed patch, and suspends a patch whose
 * processes keep crashing. It runs in the daemon's main process, which alone lives long enough, and
 * hears of those processes through witness.h. All but vigil_new accept NULL. */
#pragma once

#include "daemon/fleet/events.h"

typedef struct vigil vigil;

typedef struct {
    /* Passes the events that are waiting to vigil_hear. It comes before a death is judged. */
    void (*catch_up)(void *context);
    void (*after_suspension)(void *context);
    void *context;
} vigil_host;

vigil *vigil_new(sd_event *loop, const char *store_path, vigil_host host);
void vigil_free(vigil *self);
/* Forgets all processes and deaths. */
void vigil_clear(vigil *self);
void vigil_hear(vigil *self, const process_event *event);
