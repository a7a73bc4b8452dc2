#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char no_memory_text[] = "out of memory";
static hp_error no_memory = {HOTPATCH_FAILED, ENOMEM, no_memory_text};

hp_error *(hp_out_of_memory)(void) {
    return &no_memory;
}

__attribute__((format(printf, 4, 0))) static hp_error *
compose(hotpatch_code code, int errnum, const char *cause, const char *format, va_list arguments) {
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        return &no_memory;
    hp_error *error = malloc(sizeof *error);
    if (error && asprintf(&error->message, "%s%s%s", text, *cause ? ": " : "", cause) >= 0) {
        error->code = code;
        error->errnum = errnum;
    } else {
        free(error);
        error = &no_memory;
    }
    free(text);
    return error;
}

hp_error *(hp_fail)(hotpatch_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    hp_error *error = compose(code, 0, "", format, arguments);
    va_end(arguments);
    return error;
}

hp_error *(hp_fail_errno)(const char *format, ...) {
    int errnum = errno;
    hotpatch_code code = errnum == EPERM || errnum == EACCES ? HOTPATCH_DENIED : HOTPATCH_FAILED;
    va_list arguments;
    va_start(arguments, format);
    hp_error *error = compose(code, errnum, strerror(errnum), format, arguments);
    va_end(arguments);
    return error;
}

hp_error *(hp_explain)(hp_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    hp_error *outer = compose(error->code, error->errnum, error->message, format, arguments);
    va_end(arguments);
    hotpatch_error_free(error);
    return outer;
}

bool hp_succeeded(hp_error *error) {
    bool succeeded = !error;
    hotpatch_error_free(error);
    return succeeded;
}

void hp_ignore(hp_error *error) {
    hotpatch_error_free(error);
}

hp_error *hp_first_error(hp_error *first, hp_error *second) {
    if (!first)
        return second;
    hotpatch_error_free(second);
    return first;
}

hotpatch_code hotpatch_error_code(const hotpatch_error *error) {
    return error->code;
}

int hotpatch_error_errno(const hotpatch_error *error) {
    return error->errnum;
}

const char *hotpatch_error_message(const hotpatch_error *error) {
    return error->message;
}

void hotpatch_error_free(hotpatch_error *error) {
    if (!error || error == &no_memory)
        return;
    free(error->message);
    free(error);
}
