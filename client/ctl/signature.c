#include "client/ctl/signature.h"

#include "proto/text.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* False with errno. Whether the text is a signature is for a daemon with keys to say. */
static bool read_signature(const char *path, json_t *parameters) {
    char text[PROTO_MAX_SIGNATURE + 1] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool is_read = fread(text, 1, PROTO_MAX_SIGNATURE, file) > 0 || !ferror(file);
    int error = errno;
    fclose(file);
    if (is_read)
        json_object_set_new(parameters, "signature", proto_string(text));
    errno = error;
    return is_read;
}

int signature_take(command *parsed, const char *patch_path) {
    const char *named = json_string_value(json_object_get(parsed->local, "signature"));
    char beside[PATH_MAX + sizeof ".sig"];
    snprintf(beside, sizeof beside, "%s.sig", patch_path);
    /* Without keys, nothing that lies beside a patch may stop it. With keys it counts as unsigned.
     */
    if (read_signature(named ? named : beside, parsed->parameters) || !named)
        return EXIT_DONE;
    return command_reject(parsed, EXIT_FAILED, "cannot read %s: %s", named, strerror(errno));
}

int signature_turn_into_pack(command *parsed) {
    json_t *parameters = parsed->parameters;
    json_t *options = json_object_get(parameters, "options");
    const char *key = NULL;
    const json_t *value = NULL;
    bool would_lose_option = json_object_get(parsed->local, "install") ||
                             json_object_get(parameters, "forSeconds") ||
                             json_object_get(parameters, "resume");
    json_object_foreach (options, key, value)
        would_lose_option |= strcmp(key, "classes") != 0 && strcmp(key, "verbose") != 0 &&
                             strcmp(key, "timeoutSeconds") != 0;
    if (would_lose_option)
        return command_reject(parsed, EXIT_USAGE,
                              "the file of --output keeps only --name, --expect and --with; give "
                              "the other options when you apply or install it");
    if (!parsed->pid && json_object_del(parameters, "all") != 0)
        return command_reject(parsed, EXIT_USAGE,
                              "with --output, give --all for Java, or for native code the PID of "
                              "one process that runs the build");
    json_object_set_new(parameters, "redirect",
                        json_boolean(strcmp(parsed->verb, "redirect") == 0));
    parsed->method = "Pack";
    parsed->done = NULL;
    return EXIT_DONE;
}

json_t *signature_save_edits(const command *request, json_t *reply) {
    const char *path = json_string_value(json_object_get(request->local, "output"));
    if (!path || json_object_get(reply, "error"))
        return reply;
    const char *encoded =
        json_string_value(json_object_get(json_object_get(reply, "parameters"), "file"));
    size_t size = 0;
    void *bytes = proto_decode_bytes(encoded ? encoded : "", &size);
    FILE *file = bytes ? fopen(path, "wbe") : NULL;
    bool is_written = file && fwrite(bytes, 1, size, file) == size;
    is_written = file && fclose(file) == 0 && is_written;
    if (!is_written) {
        char problem[PATH_MAX + 128];
        snprintf(problem, sizeof problem, "cannot write %s: %s", path, strerror(errno));
        json_decref(reply);
        reply = proto_error(EXIT_FAILED, problem);
    }
    free(bytes);
    return reply;
}
