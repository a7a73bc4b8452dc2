#include "daemon/call.h"

#include "proto/text.h"
#include "proto/varlink.h"

#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>

json_t *call_service_error(const char *error, const char *key, const char *value) {
    return json_pack("{s:s+,s:{s:o}}", "error", "org.varlink.service.", error, "parameters", key,
                     proto_string(value));
}

json_t *call_invalid_parameter(const char *name) {
    return call_service_error("InvalidParameter", "parameter", name);
}

json_t *call_error(int exit_code, const char *format, ...) {
    char text[PATH_MAX + 1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return proto_error(exit_code, text);
}

json_t *call_library_error(hotpatch_error *error) {
    json_t *reply = proto_error((int)hotpatch_error_code(error), hotpatch_error_message(error));
    hotpatch_error_free(error);
    return reply;
}

void call_add_notice(json_t *reply, json_t *text) {
    json_t *parameters = json_object_get(reply, "parameters");
    if (!json_object_get(parameters, "notices"))
        json_object_set_new(parameters, "notices", json_array());
    json_array_append_new(json_object_get(parameters, "notices"), text);
}

void call_drop_handle(call *request) {
#ifdef __SANITIZE_ADDRESS__
    hotpatch_free(request->handle);
#endif
    request->handle = NULL;
}

json_t *call_sorted(json_t *array, int (*compare)(const void *, const void *)) {
    size_t count = json_array_size(array);
    json_t **items = calloc(count + 1, sizeof(json_t *));
    if (!items)
        return array;
    for (size_t i = 0; i < count; i++)
        items[i] = json_incref(json_array_get(array, i));
    qsort(items, count, sizeof(json_t *), compare);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(array, i, items[i]);
    free(items);
    return array;
}
