#include "client/ctl/debuginfod.h"

#include "client/ctl/output.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Gives the path of the cached file. It runs debuginfod-find, because linking libdebuginfod would
 * load libcurl on every start of hotpatchctl. */
static bool fetch(const char *build_id, char path[static PATH_MAX + 1]) {
    int ends[2];
    char id[160];
    if (!build_id || build_id[strspn(build_id, "0123456789abcdef")] ||
        !memccpy(id, build_id, 0, sizeof id) || pipe2(ends, O_CLOEXEC) != 0)
        return false;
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
    memset(path, 0, PATH_MAX + 1);
    bool is_found = status == 0 && read(ends[0], path, PATH_MAX) > 0;
    close(ends[0]);
    path[strcspn(path, "\n")] = 0;
    return is_found;
}

static void add_descriptor(command *request, const char *path) {
    int fd =
        request->debug_file_count < PROTO_MAX_DESCRIPTORS ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0)
        request->debug_files[request->debug_file_count++] = fd;
}

/* Fetches what the reply of Stale lacks and has not been `asked` for. `path` gets the last find. */
static void fetch_for_modules(const command *request, const json_t *reply, json_t *asked,
                              char path[static PATH_MAX + 1]) {
    const json_t *processes = json_object_get(json_object_get(reply, "parameters"), "processes");
    char found[PATH_MAX + 1];
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *modules = json_object_get(json_array_get(processes, i), "modules");
        for (size_t j = 0; j < json_array_size(modules); j++) {
            const json_t *missing = json_object_get(json_array_get(modules, j), "missingDebugInfo");
            for (size_t k = 0; k < json_array_size(missing); k++) {
                const char *id = json_string_value(json_array_get(missing, k));
                if (json_object_get(asked, id) || json_object_set_new(asked, id, json_true()) != 0)
                    continue;
                if (!request->wants_json)
                    output_remark("asking debuginfod for ", id);
                if (fetch(id, found))
                    memcpy(path, found, sizeof found);
            }
        }
    }
}

/* An upgrade can need more files than a call can carry, so the daemon gets the cache's directory.
 * Only a debug file tells which dwz file it needs, so that takes a second round. */
static void gather_for_upgrade(connection *link, command *request) {
    json_t *query = json_copy(request->parameters);
    json_t *asked = json_object();
    json_object_del(query, "partial");
    json_object_del(query, "allowWarnings");
    json_object_update_new(query,
                           json_pack("{s:b,s:b}", "findDebugInfo", true, "withoutVersions", true));
    for (int round = 0; round < 2; round++) {
        char path[PATH_MAX + 1] = "";
        command stale = *request;
        stale.method = "Stale";
        stale.done = NULL;
        json_t *reply = connection_call(link, &stale, query);
        fetch_for_modules(request, reply, asked, path);
        json_decref(reply);
        if (*path)
            add_descriptor(request, dirname(dirname(path)));
    }
    json_decref(asked);
    json_decref(query);
}

void debuginfod_gather(connection *link, command *request) {
    const char *servers = getenv("DEBUGINFOD_URLS");
    bool resolves_names = strcmp(request->verb, "sites") == 0 ||
                          strcmp(request->verb, "get") == 0 ||
                          strcmp(request->verb, "disassemble") == 0 ||
                          (request->done && strcmp(request->verb, "revert") != 0 &&
                           !strstr(request->verb, "install"));
    if (!servers || !*servers || !resolves_names)
        return;
    if (strcmp(request->verb, "upgrade") == 0) {
        gather_for_upgrade(link, request);
        return;
    }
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
        char path[PATH_MAX + 1];
        if (fetch(json_string_value(json_array_get(missing, i)), path))
            add_descriptor(request, path);
    }
    json_decref(reply);
    json_decref(trial);
}
