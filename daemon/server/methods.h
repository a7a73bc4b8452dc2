/* The table of methods. */
#pragma once

#include "daemon/call.h"
#include "proto/schema.h"

/* `name` includes the interface. NULL if there is no such method. */
const call_method *methods_find(const char *name);
/* The name of a parameter that is unknown, missing, of the wrong type or out of range, or NULL. */
const char *methods_check(const call_method *method, json_t *parameters,
                          char room[static PROTO_FIELD_NAME_SIZE]);
