#include "daemon/server/looking.h"

#include "daemon/encode.h"
#include "daemon/outcome.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <hotpatch/view.h>
#include <stdlib.h>
#include <string.h>

/* Leaves only the patches of that name, of which a bundle has several. Gives the others' names. */
static json_t *keep_named(json_t *patches, const char *name) {
    json_t *others = json_string("");
    for (size_t i = json_array_size(patches); i-- > 0;) {
        const char *own = call_string(json_array_get(patches, i), "name");
        if (strcmp(own, name) == 0)
            continue;
        json_t *longer = json_sprintf("%s%s%s", own, json_string_length(others) ? ", " : "",
                                      json_string_value(others));
        json_decref(others);
        others = longer;
        json_array_remove(patches, i);
    }
    return others;
}

static size_t count_in(const json_t *patches, const char *state) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(patches); i++)
        count += strcmp(call_string(json_array_get(patches, i), "state"), state) == 0;
    return count;
}

/* A patch beneath another is intact, but one who asks for it by name wants it to be in force. */
static hotpatch_error *mark_covered(const call *request, const char *name, json_t *patches) {
    hotpatch_view *view = NULL;
    bool is_covered = false;
    hotpatch_error *error = hotpatch_view_open(request->pid, request->options.owner, &view);
    if (view)
        error = hotpatch_view_is_covered(view, name, &is_covered);
    hotpatch_view_free(view);
    for (size_t i = 0; is_covered && i < json_array_size(patches); i++)
        if (strcmp(call_string(json_array_get(patches, i), "state"), "applied") == 0)
            json_object_set_new(json_array_get(patches, i), "state", json_string("hidden"));
    return error;
}

/* To one who asks for it by name, a patch that went with its library is not there. */
json_t *looking_verify(call *request) {
    const char *name = call_string(request->parameters, "name");
    const hotpatch_patch *all = NULL;
    hotpatch_error *error = hotpatch_list(request->handle, request->pid, &all);
    if (error)
        return outcome_of_failure(request, error);
    const char *command = hotpatch_command(request->handle);
    json_t *process = encode_process(request->pid, command, all);
    json_t *patches = json_object_get(process, "patches");
    json_t *others = name ? keep_named(patches, name) : NULL;
    if (name && (error = mark_covered(request, name, patches))) {
        json_decref(others);
        json_decref(process);
        return outcome_of_failure(request, error);
    }
    size_t count = json_array_size(patches);
    size_t gone = name ? count_in(patches, "unloaded") : 0;
    bool has_drift = count_in(patches, "applied") + count_in(patches, "waiting") + gone < count;
    json_t *reply =
        has_drift ? proto_error(EXIT_DRIFT, count_in(patches, "hidden") == count
                                                ? "a later patch keeps its fix from taking effect"
                                                : "its bytes are not what the records say")
                  : json_pack("{s:{}}", "parameters");
    json_t *parameters = json_object_get(reply, "parameters");
    json_object_set_new(parameters, "processes", json_pack("[o]", process));
    if (has_drift)
        json_object_set_new(parameters, "command", proto_string(command));
    else if (name)
        json_object_set_new(parameters, "exposed", json_integer(gone || !count));
    outcome_add_remarks(request, reply);
    if (!count && json_string_length(others))
        call_add_notice(
            reply, json_sprintf("the patches that are applied: %s", json_string_value(others)));
    json_decref(others);
    return reply;
}

json_t *looking_list_core(call *request) {
    const hotpatch_patch *patches = NULL;
    pid_t pid = 0;
    if (request->options.debug_file_count != 1)
        return call_error(EXIT_REFUSED, "send the core file's descriptor, and no other");
    hotpatch_error *error =
        hotpatch_list_core(request->handle, request->options.debug_files[0], &pid, &patches);
    if (error)
        return outcome_of_failure(request, error);
    return outcome_with(
        request, "processes",
        json_pack("[o]", encode_process(pid, hotpatch_command(request->handle), patches)));
}

json_t *looking_get(call *request) {
    const json_t *given = json_object_get(request->parameters, "places");
    const hotpatch_value *values = NULL;
    const char **places = calloc(json_array_size(given) + 1, sizeof *places);
    if (!places)
        return NULL;
    for (size_t i = 0; i < json_array_size(given); i++)
        places[i] = json_string_value(json_array_get(given, i));
    hotpatch_error *error =
        hotpatch_get(request->handle, request->pid, places, json_array_size(given), &values);
    free((void *)places);
    return error ? outcome_of_failure(request, error)
                 : outcome_with(request, "values", encode_values(values));
}

json_t *looking_disassemble(call *request) {
    const hotpatch_line *lines = NULL;
    hotpatch_error *error = hotpatch_disassemble(
        request->handle, request->pid, call_string(request->parameters, "function"), &lines);
    return error ? outcome_of_failure(request, error)
                 : outcome_with(request, "lines", encode_lines(lines));
}
