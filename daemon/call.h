/* One Varlink call, the description of its method, and pieces of its reply.
 *
 * Throughout the daemon, a step that can fail returns NULL or an error reply. */
#pragma once

#include <hotpatch/hotpatch.h>
#include <jansson.h>
#include <limits.h>

/* The process at the other end of the connection. */
typedef struct {
    pid_t pid;
    uid_t user;
    gid_t group;
    bool shares_pid_namespace;
} call_peer;

typedef struct {
    const char *method; /* without its interface */
    json_t *parameters; /* already checked against the interface */
    const call_peer *caller;
    pid_t pid; /* of the target; 0 if there is none, or if a selector chooses several */
    hotpatch_options options;
    hotpatch *handle;
    const char *store;
    bool is_private; /* this daemon ends with the connection */
    /* These two are given `options.context`. `tally` hears how many targets are done, or is NULL.
     */
    bool (*is_cancelled)(void *context);
    void (*tally)(void *context, size_t done, size_t total);
    /* Tells the caller of a long step that begins, and takes over the text. */
    void (*announce)(void *context, json_t *step);
} call;

/* Who may call a method. */
typedef enum {
    CALL_FOR_ANYONE,  /* it tells nothing about any process */
    CALL_FOR_MEMBERS, /* of the group `hotpatch`, on their own processes */
    CALL_FOR_OWNER,   /* root, or the user that the daemon runs as */
} call_audience;

typedef enum {
    CALL_READS,
    CALL_CHANGES_TARGET,
    CALL_CHANGES_STORE, /* and the processes that the stored patch is for */
} call_effect;

/* Whether a call names processes, by `pid` or a selector. */
typedef enum {
    CALL_NO_TARGET,
    CALL_NEEDS_TARGET,
    CALL_OPTIONAL_TARGET,
} call_targeting;

/* Which processes `all` selects. */
typedef enum {
    CALL_ALL_IS_REFUSED,
    CALL_ALL_WITH_BUILD, /* those that run the build which the call's patch is pinned to */
    CALL_ALL_JVMS,       /* for Java edits; native ones are refused */
    CALL_ALL_WITH_PATCH, /* those that hold the named patch, or any patch */
    CALL_ALL_STALE,      /* those with a replaced file; the method applies each selector itself */
} call_all_meaning;

/* A row of the table in server/methods.c. Parameters are declared in the interface file alone. */
typedef struct {
    const char *name; /* with its interface */
    json_t *(*answer)(call *request);
    call_audience audience;
    call_effect effect;
    call_targeting targeting;
    call_all_meaning all;
    /* Optional, for a rule that Varlink's types cannot state: names the parameter that breaks it.
     */
    const char *(*check)(const json_t *parameters);
    /* The list in each target's result that a reply for several targets also gives as one. */
    const char *merged_list;
    bool merges_after_error;
    bool reports_missing_debug_info;
    bool writes_symbol_files;
    bool takes_debug_directories;
} call_method;

/* An error of org.varlink.service, with one parameter. */
json_t *call_service_error(const char *error, const char *key, const char *value);
json_t *call_invalid_parameter(const char *name);
__attribute__((format(printf, 2, 3))) json_t *call_error(int exit_code, const char *format, ...);
/* Frees the library's error. */
json_t *call_library_error(hotpatch_error *error);
/* Appends to the reply's notices, and takes over the reference to the text. */
void call_add_notice(json_t *reply, json_t *text);

/* Frees the handle in a sanitized build, so that whatever it alone points to shows as a leak.
 * Otherwise the worker is about to exit, which is quicker. */
void call_drop_handle(call *request);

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

static inline bool call_is_pid(const json_t *value) {
    return json_integer_value(value) > 0 && json_integer_value(value) <= INT_MAX;
}

static inline pid_t call_pid(const json_t *object) {
    return (pid_t)call_number(object, "pid");
}

/* The message of an error reply, or NULL. */
static inline const char *call_message(const json_t *reply) {
    return call_string(json_object_get(reply, "parameters"), "message");
}

static inline bool call_is_cancelled(const call *request) {
    return request->is_cancelled(request->options.context);
}
