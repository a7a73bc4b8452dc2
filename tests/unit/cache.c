/* The tests' own cache of compiled files. A stale entry would make other tests check old code. */
#include "tests/support/cache.h"

#include <sys/stat.h>

static void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

TEST(a_cached_file_is_compiled_once_and_copied) {
    struct stat first;
    struct stat second;
    shell(0, "printf '#!/bin/sh\\necho >>calls; exec gcc \"$@\"' >counting; chmod +x counting");
    write_text("main.c", format("int main(void) { return 7; } /* %s */", get_current_dir_name()));
    compile("program", "./counting -g main.c");
    ck_assert(stat("program", &first) == 0 && link("program", "first") == 0);
    compile("program", "./counting -g main.c");
    ck_assert(stat("program", &second) == 0 && first.st_ino != second.st_ino);
    shell(7, "cmp first program && ./program");
    REQUIRE(access(cache_directory, W_OK) == 0, "the cache is read-only");
    ck_assert_str_eq(read_file("calls", NULL), "\n");
}

TEST(a_change_to_any_input_misses_the_cache) {
    shell(0, "mkdir headers");
    write_text("main.c", "#include <a.h>\nint f(void); int main(void) { return A + B + f(); }");
    write_text("headers/a.h", "#include \"inner.h\"\n");
    for (int change = 0; change < 4; change++) {
        write_text("headers/inner.h", format("#define A %d\n", change >= 1));
        write_text("f.c", format("int f(void) { return %d; }", change >= 2));
        compile("f.o", "gcc -c f.c");
        shell(0, "ar rcD libf.a f.o");
        compile("program", "gcc -Iheaders -DB=%d main.c -L. -lf", change >= 3);
        shell(change, "./program");
    }
}
