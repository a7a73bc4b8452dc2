/* Checks parameters before any method looks at them. */
#include "daemon/call.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static const char options_schema[] =
    "dryRun:?bool immediate:?bool replace:?bool timeoutSeconds:?seconds maxPauseSeconds:?seconds "
    "allowCopies:?bool allowFolded:?bool keepDrifted:?bool ignoreSeccomp:?bool offStack:?strings";
static const char edit_schema[] = "site:string value:string expect:?string";

static bool is_plain(const char *type, json_t *value) {
    const double day = 86400;
    size_t i = 0;
    json_t *item = NULL;
    if (strcmp(type, "int") == 0)
        return json_is_integer(value) && json_integer_value(value) < INT64_MAX;
    if (strcmp(type, "pid") == 0)
        return json_integer_value(value) > 0 && json_integer_value(value) <= INT_MAX;
    if (strcmp(type, "seconds") == 0)
        return json_is_number(value) && json_number_value(value) >= 0 &&
               json_number_value(value) <= day;
    if (strcmp(type, "strings") != 0)
        return strcmp(type, "bool") == 0 ? json_is_boolean(value) : json_is_string(value);
    json_array_foreach (value, i, item)
        if (!json_is_string(item))
            return false;
    return json_is_array(value) && json_array_size(value) <= HOTPATCH_MAX_SITES;
}

static bool is_declared(const char *schema, const char *key) {
    size_t length = strlen(key);
    for (const char *at = schema; *at; at += strcspn(at, " "), at += *at == ' ')
        if (strcspn(at, ":") == length && strncmp(at, key, length) == 0)
            return true;
    return false;
}

// NOLINTNEXTLINE(misc-no-recursion): the schemas nest once
const char *call_check_parameters(const char *schema, json_t *parameters, char *name, size_t size) {
    for (void *at = json_object_iter(parameters); at; at = json_object_iter_next(parameters, at))
        if (!is_declared(schema, json_object_iter_key(at)))
            return json_object_iter_key(at);
    for (const char *at = schema; *at; at += strcspn(at, " "), at += *at == ' ') {
        char type[16];
        size_t length = strcspn(at, ":");
        bool is_optional = at[length + 1] == '?';
        const char *spelled = at + length + 1 + is_optional;
        snprintf(type, sizeof type, "%.*s", (int)strcspn(spelled, " "), spelled);
        json_t *value = json_object_getn(parameters, at, length);
        const char *inner = NULL;
        bool is_valid = is_optional;
        if (value && !json_is_null(value) && strcmp(type, "options") == 0) {
            is_valid = json_is_object(value);
            inner = is_valid ? call_check_parameters(options_schema, value, name, size) : NULL;
        } else if (value && strcmp(type, "edits") == 0) {
            is_valid = json_is_array(value);
            for (size_t i = 0; !inner && i < json_array_size(value); i++)
                inner = call_check_parameters(edit_schema, json_array_get(value, i), name, size);
        } else if (value && !json_is_null(value)) {
            is_valid = is_plain(type, value);
        }
        if (inner)
            return inner;
        if (!is_valid) {
            snprintf(name, size, "%.*s", (int)length, at);
            return name;
        }
    }
    return NULL;
}
