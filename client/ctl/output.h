/* Prints the daemon's replies as text and tables, or as JSON. */
#pragma once

#include "client/ctl/command.h"

void output_reply(const command *request, const json_t *reply, int exit_code);
/* One message on stderr, its further lines indented. */
void output_remark(const char *label, const char *text);
/* One line on stdout. Control characters in it, newlines too, are escaped. */
__attribute__((format(printf, 1, 2))) void output_line(const char *format, ...);
/* Joins an array of strings into one: "a, b, c". */
json_t *output_joined(const json_t *texts);
json_t *output_first_line(const char *text);

static inline const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline json_int_t number_of(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}
/* The objects with the `module` and `buildId` that a patch is pinned to, and then NULL. */
const json_t *output_module(const json_t *patch, size_t index);
/* Whether the patch is a Java patch, which is pinned to classes and not to a build. */
bool output_is_for_jvms(const json_t *patch);
