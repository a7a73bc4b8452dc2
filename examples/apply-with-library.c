/* Applies a patch through libhotpatch, with no daemon.
 *
 *     cc apply-with-library.c $(pkg-config --cflags --libs hotpatch) -o apply-with-library
 *     sudo ./apply-with-library 4121 fix.o */
#include <hotpatch/hotpatch.h>

#include <stdio.h>
#include <stdlib.h>

static char patch[HOTPATCH_MAX_PATCH_SIZE + 1];

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: apply-with-library PID PATCH\n", stderr);
        return 2;
    }
    FILE *file = fopen(argv[2], "rb");
    if (!file) {
        perror(argv[2]);
        return 1;
    }
    size_t size = fread(patch, 1, sizeof patch, file);
    fclose(file);

    hotpatch_options options = {.size = sizeof options, .timeout_ns = 2000000000};
    hotpatch *handle = NULL;
    hotpatch_error *error = hotpatch_new(&options, &handle);
    if (!error)
        error = hotpatch_apply(handle, (pid_t)strtol(argv[1], NULL, 10), "example", patch, size);
    int code = error ? (int)hotpatch_error_code(error) : 0;
    if (error)
        fprintf(stderr, "%s\n", hotpatch_error_message(error));
    else
        puts(hotpatch_last_report(handle)->changed ? "applied" : "already applied");
    hotpatch_error_free(error);
    hotpatch_free(handle);
    return code;
}
