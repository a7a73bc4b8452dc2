#include "client/ctl/debuginfod.h"

#include "client/ctl/output.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns a descriptor, or -1. It runs debuginfod-find, because linking libdebuginfod would load
 * libcurl on every start of hotpatchctl. */
static int fetch(const char *build_id) {
    int ends[2];
    char id[160];
    if (!build_id || build_id[strspn(build_id, "0123456789abcdef")] ||
        !memccpy(id, build_id, 0, sizeof id) || pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    char *arguments[] = {(char[]){"debuginfod-find"}, (char[]){"debuginfo"}, id, NULL};
    pid_t pid = 0;
    int status = -1;
    if (posix_spawnp(&pid, arguments[0], &actions, NULL, arguments, environ) == 0)
        waitpid(pid, &status, 0);
    else
        output_remark("note: ", "DEBUGINFOD_URLS is set, but debuginfod-find is not installed");
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    char path[PATH_MAX + 1] = "";
    bool is_found = status == 0 && read(ends[0], path, PATH_MAX) > 0;
    close(ends[0]);
    path[strcspn(path, "\n")] = 0;
    return is_found ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

void debuginfod_gather(connection *link, command *request) {
    const char *servers = getenv("DEBUGINFOD_URLS");
    bool resolves_names = strcmp(request->verb, "sites") == 0 ||
                          (request->done && strcmp(request->verb, "revert") != 0 &&
                           !strstr(request->verb, "install"));
    if (!servers || !*servers || !resolves_names)
        return;
    json_t *trial = json_copy(request->parameters);
    if (request->done) {
        json_t *options = json_pack("{s:b}", "dryRun", true);
        json_object_update_missing(options, json_object_get(trial, "options"));
        json_object_set_new(trial, "options", options);
    }
    json_t *reply = connection_call(link, request, trial);
    const json_t *missing =
        json_object_get(json_object_get(reply, "parameters"), "missingDebugInfo");
    for (size_t i = 0;
         i < json_array_size(missing) && request->debug_file_count < PROTO_MAX_DESCRIPTORS; i++) {
        int fd = fetch(json_string_value(json_array_get(missing, i)));
        if (fd >= 0)
            request->debug_files[request->debug_file_count++] = fd;
    }
    json_decref(reply);
    json_decref(trial);
}
