/* One call, checked against the interface. */
#pragma once

#include "daemon/access.h"

#include <jansson.h>

typedef struct {
    const char *method; /* without its interface */
    json_t *parameters;
    const access_caller *caller;
    pid_t pid; /* 0 if it names none */
    hotpatch_options options;
    hotpatch *handle;
} call;

typedef struct {
    const char *name;
    /* "name:type", space-separated; a ? makes it optional. The types are in schema.c. */
    const char *parameters;
    json_t *(*answer)(call *request);
    bool is_public; /* tells nothing about any process */
} call_method;

/* NULL if there is none of this full name. */
const call_method *call_find_method(const char *name);
/* The first parameter that is missing, unknown or of the wrong type, or NULL. */
const char *call_check_parameters(const char *schema, json_t *parameters, char *name, size_t size);
json_t *call_service_error(const char *error, const char *key, const char *value);

static inline const char *call_string(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static inline bool call_flag(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}
