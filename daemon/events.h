/* The kernel's word that a process was born, or has mapped code from a file.
 *
 * These are perf's side-band records, not the process connector's: that tells nothing of dlopen,
 * and works only in the machine's first network and PID namespaces. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <systemd/sd-event.h>

typedef struct events events;

/* `ready` is called once when records are waiting, and again only after events_drain. NULL with
 * errno where the kernel or our privileges give none. */
events *events_new(sd_event *loop, void (*ready)(void *context), void *context);
void events_free(events *self);
/* Reports the process of each record. False if some were lost. */
bool events_drain(events *self, void (*note)(void *context, pid_t pid));
