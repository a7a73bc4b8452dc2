/* Keeps installed patches applied, and reverts changes whose time is up, by deciding when to start
 * a sweep. It runs in the daemon's main process, and while the store is empty it has no timer and
 * receives no events. */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

typedef struct keeper keeper;

typedef struct {
    void (*after_fork)(void *context); /* runs in the sweep's process, first of all */
    void (*after_sweep)(void *context);
    void *context;
} keeper_host;

keeper *keeper_new(sd_event *loop, const char *store_path, keeper_host host);
void keeper_free(keeper *self);
/* The remaining three accept NULL. Call the first when the store may have changed. */
void keeper_reload(keeper *self);
/* Starts no more sweeps, and asks those that run to finish. */
void keeper_stop(keeper *self);
bool keeper_is_busy(const keeper *self);
