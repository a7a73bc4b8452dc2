/* Replies, for people. */
#pragma once

#include "client/command.h"

void output_reply(const command *request, const json_t *reply, int exit_code);
/* One message on stderr, its further lines indented. */
void output_remark(const char *label, const char *text);
