/* Replies about several processes, for people. */
#pragma once

#include "client/ctl/command.h"

/* A row for each result, and what it all comes to. */
void targets_print(const command *request, const json_t *result);
/* Redraws one line on stderr. NULL wipes it. */
void targets_show_progress(const json_t *progress);
