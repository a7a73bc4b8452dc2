/* The words of a command line that say which processes it is for. Each function that takes them
 * returns an exit code. */
#pragma once

#include "client/ctl/command.h"

#define SELECTOR_HINT                                                                              \
    "\nFor several processes, or by name, use PID,PID or --exe PATH or --unit NAME."

/* One process ID, or several with commas. */
int selector_take_pids(command *parsed, const char *text);
/* Checks and tidies the value of the option that stands in place of a PID, if there is one. */
int selector_take(command *parsed);
/* Whether the command is for some of the processes, and not for one or for all. */
bool selector_narrows(const command *request);
