/* The form of hotpatch-build that the daemon runs for `upgrade`; see proto/comparer.h. */
#include "proto/comparer.h"
#include "base/kernel.h"
#include "client/builder/builder.h"
#include "client/builder/from_binaries/debug_files.h"
#include "client/builder/support/confinement.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static hp_error *open_file(builder *run, int index, const char *label, hp_image **image) {
    hp_error *error = hp_image_open(run->arena, COMPARER_FIRST_FILE + index, image);
    return error ? hp_explain(error, "cannot use %s", label) : NULL;
}

static hp_error *compare(builder *run, const char *path, long debug_file_count,
                         const char *suffix) {
    debug_sources debug = {.run = run};
    hp_image *image = NULL;
    if (syscall(SYS_close_range, COMPARER_FIRST_FILE + 2 + debug_file_count, ~0U, 0) != 0)
        return hp_fail_errno("cannot close the daemon's files");
    HP_TRY(confine_ourselves());
    run->target_path = hp_format(run->arena, "the old %s", basename(path));
    run->new_path = hp_format(run->arena, "the new %s", basename(path));
    for (int i = 0; i < debug_file_count; i++) {
        HP_TRY(open_file(run, 2 + i, "a debug file", &image));
        HP_PUSH(run->arena, &debug.files, image);
    }
    HP_TRY(open_file(run, 0, run->target_path, &run->target));
    HP_TRY(open_file(run, 1, run->new_path, &image));
    HP_TRY(builder_accept_target(run, path));
    run->metadata.name =
        hp_format(run->arena, HP_UPGRADE_PREFIX "%.200s%s", run->metadata.module, suffix);
    run->metadata.description = hp_format(run->arena, "the update to build %s", image->build_id);
    HP_TRY(build_from_open_files(run, &debug, image));
    return run->patch.size > HOTPATCH_MAX_PATCH_SIZE
               ? hp_refuse("its patch would be larger than 32 MiB, the limit for a patch")
               : NULL;
}

void serve_as_comparer(char **arguments) {
    hp_arena arena = {0};
    builder run = {.arena = &arena, .scratch = "", .output = "", .as_json = true};
    run.is_partial = strcmp(arguments[0], "partial") == 0;
    hp_error *error = compare(&run, arguments[1], strtol(arguments[2], NULL, 10), arguments[3]);
    json_t *reply = report_as_json(&run, error);
    if (!error)
        json_object_set_new(reply, "patch", proto_encode_bytes(run.patch.bytes, run.patch.size));
    /* Exit handlers could want a system call that is filtered. */
    _exit(proto_send(STDOUT_FILENO, reply, NULL, 0, PROTO_NO_TIMEOUT) ? EXIT_DONE : EXIT_FAILED);
}
