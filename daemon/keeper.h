/* Decides when to sweep. While the store is empty it has no timer and hears no events. */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

typedef struct keeper keeper;

typedef struct {
    void (*after_fork)(void *context); /* in a sweep, before it begins */
    void (*after_sweep)(void *context);
    void *context;
} keeper_host;

keeper *keeper_new(sd_event *loop, const char *store_path, keeper_host host);
void keeper_free(keeper *self);
/* The store may have changed. These three take NULL too. */
void keeper_reload(keeper *self);
/* Starts no more sweeps, and asks those that run to finish. */
void keeper_stop(keeper *self);
bool keeper_is_busy(const keeper *self);
