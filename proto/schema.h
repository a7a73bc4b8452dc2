/* Checks JSON against the text of a Varlink interface, so that the interface file is the only place
 * where parameters and their types are written down. */
#pragma once

#include <jansson.h>

enum {
    PROTO_FIELD_NAME_SIZE = 32
};

/* The method's list of parameters within the interface's text, or NULL. */
const char *proto_parameters_of(const char *interface, const char *method);

/* `fields` is a list such as "(name: string, options: ?Options)", whose named types are those of
 * the interface. Returns the name of the first field that is unknown, missing or of the wrong type,
 * or NULL. The name lies in `object` or in `room`. */
const char *proto_check_fields(const char *interface, const char *fields, json_t *object,
                               char room[static PROTO_FIELD_NAME_SIZE]);
