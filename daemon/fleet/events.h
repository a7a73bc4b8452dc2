/* Notifications from the kernel that a process was forked, has called exec, has mapped code from a
 * file, or has crashed.
 *
 * They are perf's side-band records. The netlink process connector does not report dlopen, and
 * works only in the machine's first network and PID namespaces. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <systemd/sd-event.h>

typedef struct events events;

typedef struct {
    enum {
        EVENT_FORK,
        EVENT_EXEC,
        EVENT_CODE,
        EVENT_CRASH /* only where endings.h cannot learn it from a pidfd */
    } kind;
    pid_t pid;
    pid_t parent;  /* of a fork */
    int signal;    /* of a crash */
    uint64_t time; /* of an exec, as from hp_now */
} process_event;

/* `ready` is called once when records are waiting, and again only after events_drain. NULL with
 * errno if perf_event_open is missing or not permitted. */
events *events_new(sd_event *loop, void (*ready)(void *context), void *context);
void events_free(events *self);
bool events_include_crashes(const events *self);
/* Calls `note` for each record, the forks first. False if records were lost. */
bool events_drain(events *self, void (*note)(void *context, const process_event *event));
