/* hotpatchctl: arguments in, tables out. */
#include "client/ctl/debug_packages.h"
#include "client/ctl/debuginfod.h"
#include "client/ctl/help.h"
#include "client/ctl/output.h"
#include "client/ctl/signature.h"

#include <string.h>

/* `verify --all NAME` has no result if no process has that patch. */
static bool is_exposed(const command *request, const json_t *result) {
    const json_t *results = json_object_get(result, "results");
    for (size_t i = 0; i < json_array_size(results); i++)
        if (number_of(json_array_get(results, i), "exposed"))
            return true;
    return number_of(result, "exposed") ||
           (strcmp(request->verb, "verify") == 0 && request->subject && results &&
            !json_array_size(results));
}

static int run(command *request) {
    connection link;
    json_t *reply = connection_open(&link, request->socket);
    if (!reply) {
        debuginfod_gather(&link, request);
        reply = signature_save_edits(request, connection_call(&link, request, request->parameters));
    }
    connection_close(&link);
    const char *error = json_string_value(json_object_get(reply, "error"));
    int code = error ? proto_exit_code(error) : EXIT_DONE;
    const json_t *result = json_object_get(reply, "parameters");
    bool has_rows = json_array_size(json_object_get(result, "results")) > 0;
    if ((!error || (has_rows && code < EXIT_EXPOSED)) &&
        (is_exposed(request, result) || number_of(result, "suspended") ||
         number_of(result, "overdue")))
        code = EXIT_EXPOSED;
    output_reply(request, reply, code);
    json_decref(reply);
    return code;
}

int main(int argc, char **argv) {
    command request;
    if (help_answer(argc, argv))
        return EXIT_DONE;
    int code = command_parse(argc, argv, &request);
    if (!code && strcmp(request.verb, "upgrade") == 0)
        code = debug_packages_open(&request, json_object_get(request.local, "debug-file"));
    if (code)
        output_reply(&request, request.failure, code);
    else
        code = run(&request);
    /* A change stands whether or not its report could be printed. */
    if (fflush(stdout) != 0 && (!code || code == EXIT_EXPOSED) && !request.done) {
        perror("hotpatchctl: cannot write the output");
        code = EXIT_FAILED;
    }
    debug_packages_remove(&request);
    command_clear(&request);
    return code;
}
