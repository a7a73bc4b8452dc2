/* A patch's signature, and --output, which makes a file of edits so that they can be signed. */
#pragma once

#include "client/ctl/command.h"

/* Adds the file of --signature to the call, or else the one beside the patch, if there is one. */
int signature_take(command *parsed, const char *patch_path);
/* Turns Set or Redirect into Pack. */
int signature_turn_into_pack(command *parsed);
/* Takes any reply. If it is Pack's, it writes the file. Returns the reply to show. */
json_t *signature_save_edits(const command *request, json_t *reply);
