/* Notifications from the kernel that a process was forked, or has mapped code from a file.
 *
 * They are perf's side-band records. The netlink process connector does not report dlopen, and
 * works only in the machine's first network and PID namespaces. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <systemd/sd-event.h>

typedef struct events events;

/* `ready` is called once when records are waiting, and again only after events_drain. NULL with
 * errno if perf_event_open is missing or not permitted. */
events *events_new(sd_event *loop, void (*ready)(void *context), void *context);
void events_free(events *self);
/* Calls `note` with the process of each record. False if records were lost. */
bool events_drain(events *self, void (*note)(void *context, pid_t pid));
