/* The project tests/projects/several.txt, for tests that make their own diffs of it. */
#pragma once

#include "tests/integration/build_project.h"

/* Each edits the source in the working directory. */
#define FIX_FIRST "sed -i 's/> 200/> 5/' checks.c"
#define FIX_SECOND "sed -i 's/> 201/> 5/' checks.c"
#define FIX_ALONE "sed -i 's/x + 1/x + 2/' checks.c"
#define FIX_PART "sed -i 's/x \\* 2/x * 3/' part.c"
#define FIX_LAYOUT "sed -i 's/{ long sum; }/{ long count, sum; }/' cart.c"

/* Leaves ./old, and the stripped ./victim and ./libpart.so. */
void prepare_several(void);
/* Writes the diff that the command makes to ./old. */
void make_diff(const char *path, const char *edit);
/* Runs hotpatch-build on ./old, with `make` as the command. */
#define build_with(code, ...)                                                                      \
    shell(code, "hotpatch-build -q --source old --cache cache %s -- make", format(__VA_ARGS__))
