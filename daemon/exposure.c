#include "daemon/exposure.h"

#include "daemon/call.h"
#include "daemon/options.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int64_t exposure_now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

json_t *exposure_await(pid_t pid, const json_t *pin, const hotpatch_options *options,
                       exposure *found) {
    const useconds_t longest_nap = 50000;
    int64_t deadline = exposure_now_ms() + (int64_t)options_timeout_ms(options);
    for (useconds_t nap = 500;; nap = nap < longest_nap ? nap + nap / 2 : nap) {
        *found = (exposure){NULL, HOTPATCH_UNRELATED};
        hotpatch_error *error = hotpatch_view_open(pid, options->owner, &found->view);
        if (!error && found->view)
            error = hotpatch_view_standing(found->view, call_string(pin, "buildId"),
                                           call_string(pin, "hash"), &found->standing);
        if (error || found->standing != HOTPATCH_STARTING)
            return error ? call_library_error(error) : NULL;
        if (exposure_now_ms() >= deadline)
            return call_error(EXIT_BUSY, "the dynamic linker is still at work in it");
        hotpatch_view_free(found->view);
        usleep(nap);
    }
}

json_t *exposure_finding(const hotpatch_view *view) {
    return json_pack("{s:o}", "command", proto_string(view ? hotpatch_view_command(view) : ""));
}

bool exposure_maps_name(pid_t pid, const char *name) {
    char path[32];
    char *line = NULL;
    size_t size = 0;
    size_t length = strlen(basename(name));
    bool found = false;
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    while (maps && !found && getline(&line, &size, maps) > 0) {
        const char *file = basename(line);
        found = strncmp(file, basename(name), length) == 0 && strchr(". \n", file[length]);
    }
    if (maps)
        fclose(maps);
    free(line);
    return found;
}
