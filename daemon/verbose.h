/* The decisions that --verbose shows: the library's and the daemon's own. Each goes to the log from
 * the process that made it, and through that process's parents to a caller who asked for them. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

typedef void verbose_receiver(void *context, const char *line);

/* Logs decisions from now on, in this process and in those that it forks. */
void verbose_turn_on(void);
bool verbose_is_on(void);

/* Decisions also go to the receiver, in place of any earlier one. */
void verbose_send_to(verbose_receiver *receiver, void *context);
bool verbose_has_receiver(void);
/* Later lines begin with this process ID. */
void verbose_set_target(pid_t pid);

__attribute__((format(printf, 1, 2))) void verbose_log(const char *format, ...);
/* For hotpatch_options.explain. It ignores the context. */
void verbose_explain(void *context, const char *decision);
/* Hands the receiver a line that a child process has already logged. */
void verbose_relay(const char *line);
