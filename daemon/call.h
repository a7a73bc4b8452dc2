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
    const char *store;
    bool is_private; /* this daemon ends with the connection */
    /* Hears how many targets are done, with the options' context. False cancels the rest. */
    bool (*tally)(void *context, size_t done, size_t total);
} call;

typedef enum {
    CALL_PUBLIC, /* tells nothing about any process */
    CALL_MEMBERS,
    CALL_READS_STORE, /* these two are for root, or the daemon's own user */
    CALL_WRITES_STORE,
} call_audience;

typedef struct {
    const char *name;
    /* "name:type", space-separated; a ? makes it optional. The types are in schema.c. */
    const char *parameters;
    json_t *(*answer)(call *request);
    call_audience audience;
} call_method;

/* NULL if there is none of this full name. */
const call_method *call_find_method(const char *name);
/* The first parameter that is missing, unknown or of the wrong type, or NULL. */
const char *call_check_parameters(const char *schema, json_t *parameters, char *name, size_t size);
json_t *call_service_error(const char *error, const char *key, const char *value);
__attribute__((format(printf, 2, 3))) json_t *call_error(int exit_code, const char *format, ...);
/* Takes the library's error. */
json_t *call_library_error(hotpatch_error *error);
/* Logs how the handle's last change ended, and makes the reply. Takes the error. */
json_t *call_changed(const call *request, hotpatch_error *error);
/* Adds to the reply's notices, and takes the text. */
void call_add_notice(json_t *reply, json_t *text);

enum {
    CALL_LOSS_SIZE = 256
};
/* What to say of a worker that this signal ended. */
void call_describe_loss(int signal, char text[static CALL_LOSS_SIZE]);

/* Sorts an array in place. `compare` gets pointers to json_t pointers. */
json_t *call_sorted(json_t *array, int (*compare)(const void *, const void *));

static inline const char *call_string(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static inline bool call_flag(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static inline json_int_t call_number(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static inline pid_t call_pid(const json_t *object) {
    return (pid_t)call_number(object, "pid");
}
