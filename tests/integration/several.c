#include "tests/integration/several.h"

void prepare_several(void) {
    setenv("HARNESS", format("%s/tests/harness.o", build_directory), 1);
    unsetenv("MAKEFLAGS");
    unpack_project("several");
    /* No process outside this test may have the same build IDs. */
    shell(0, "for file in main part; do echo \"char ${file}_tag[] = \\\"$PWD\\\";\" >>old/$file.c; "
             "done");
    build_target("make");
}

void make_diff(const char *path, const char *edit) {
    shell(1,
          "rm -rf new && cp -r old new && (cd new && %s) && mkdir -p $(dirname %s) && "
          "diff -ruN old new >%s",
          edit, path, path);
}
