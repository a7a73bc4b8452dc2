/* Prints replies that have `results` for several processes. */
#pragma once

#include "client/ctl/command.h"

/* A row for each result, after a line on what became of the store, if the call changed that. */
void targets_print(const command *request, const json_t *result);
/* Redraws one line on stderr. NULL wipes it. */
void targets_show_progress(const json_t *progress);
