/* Prints the patches that processes hold: the replies to List, ListCore and Verify. */
#pragma once

#include "client/ctl/command.h"

/* As a table, or with --prometheus as metrics. */
void patches_print(const command *request, const json_t *processes);
void patches_print_verified(const command *request, const json_t *processes);
/* A Prometheus sample for each of the sites that is counted. */
void patches_print_calls(const char *metric, const char *patch, json_int_t pid,
                         const json_t *sites);
