#include "daemon/options.h"

#include "daemon/call.h"
#include "daemon/verbose.h"
#include "proto/text.h"

#include <stdlib.h>

static bool is_duration(const json_t *seconds) {
    const double day = 86400;
    return json_number_value(seconds) >= 0 && json_number_value(seconds) <= day;
}

static bool is_file(const char *encoded) {
    size_t size = 0;
    void *bytes = proto_decode_bytes(encoded, &size);
    bool is_decoded = bytes && size;
    free(bytes);
    return is_decoded;
}

const char *options_out_of_range(const json_t *given) {
    if (call_string(given, "classes") && !is_file(call_string(given, "classes")))
        return "classes";
    if (!is_duration(json_object_get(given, "timeoutSeconds")))
        return "timeoutSeconds";
    if (!is_duration(json_object_get(given, "maxPauseSeconds")))
        return "maxPauseSeconds";
    return json_array_size(json_object_get(given, "offStack")) > HOTPATCH_MAX_SITES ? "offStack"
                                                                                    : NULL;
}

/* A caller's 0 means "do not wait", but the library's means the default. So it becomes 1 ns. */
static uint64_t nanoseconds(const json_t *options, const char *key) {
    const json_t *seconds = json_object_get(options, key);
    return json_is_number(seconds) ? (uint64_t)(json_number_value(seconds) * 1e9) | 1 : 0;
}

bool options_read(const json_t *given, hotpatch_options *options) {
    const json_t *off_stack = json_object_get(given, "offStack");
    const char **names = calloc(json_array_size(off_stack) + 1, sizeof *names);
    if (!names)
        return false;
    for (size_t i = 0; i < json_array_size(off_stack); i++)
        names[i] = json_string_value(json_array_get(off_stack, i));
    options->size = sizeof *options;
    options->timeout_ns = nanoseconds(given, "timeoutSeconds");
    options->max_pause_ns = nanoseconds(given, "maxPauseSeconds");
    options->dry_run = call_flag(given, "dryRun");
    options->immediate = call_flag(given, "immediate");
    options->replace = call_flag(given, "replace");
    options->allow_copies = call_flag(given, "allowCopies");
    options->allow_folded = call_flag(given, "allowFolded");
    options->allow_hiding = call_flag(given, "allowHiding");
    options->keep_drifted = call_flag(given, "keepDrifted");
    options->ignore_seccomp = call_flag(given, "ignoreSeccomp");
    options->drop_instrumentation = call_flag(given, "dropInstrumentation");
    options->count = call_flag(given, "count");
    options->writes_perf_map = !getenv("HOTPATCH_NO_PERF_MAP");
    options->loader = call_string(given, "loader");
    options->classes =
        call_string(given, "classes")
            ? proto_decode_bytes(call_string(given, "classes"), &options->classes_size)
            : NULL;
    options->explain = verbose_is_on() ? verbose_explain : NULL;
    options->off_stack = names;
    options->off_stack_count = json_array_size(off_stack);
    return true;
}

void options_clear(hotpatch_options *options) {
    free((void *)options->off_stack);
    free((void *)options->classes);
    options->off_stack = NULL;
    options->classes = NULL;
}

uint64_t options_timeout_ms(const hotpatch_options *options) {
    return options->timeout_ns ? options->timeout_ns / 1000000 : OPTIONS_DEFAULT_TIMEOUT_MS;
}

unsigned options_deadline(const hotpatch_options *options) {
    /* On top of the waits that the caller asked for: reading large debug files takes a while. */
    const unsigned reading = 300;
    return reading + (unsigned)(8 * (options->timeout_ns / 1000000000));
}
