/* The check that keeps each folder of lib/ to its own knowledge. */
#include "tests/support/support.h"

static const struct {
    const char *owner, *stranger, *line;
} rules[] = {
    {"lib/commit", "lib/patch", "#include \"commit/session.h\""},
    {"daemon", "lib/api", "#include \"proto/text.h\""},
    {"lib/arch", "lib/patch", "cs_open(0, 0, 0);"},
    {"lib/trace", "daemon", "ptrace(PTRACE_SEIZE, 0);"},
    {"lib/unwind", "lib/commit", "unw_step(&cursor);"},
    {"lib/arch", "client", "type == R_X86_64_PC32"},
    {"lib/arch", "lib/trace", "registers->rip"},
    {"lib/arch", "lib/patch", "bytes[0] == 0xe9"},
    {"lib/arch", "lib/patch", "size >= HP_JUMP_SIZE"},
    {"lib/arch", "lib/process", "call == SYS_vfork"},
    {"lib/arch", "proto", "address % 4096"},
};

TEST_EACH(a_line_passes_the_layer_check_only_in_the_folder_that_owns_it, rules) {
    shell(0, "mkdir daemon client proto && for folder in include base arch elf "
             "process trace program unwind runtime patch commit java api; do "
             "mkdir -p lib/$folder; done");
    write_file(format("%s/one.c", rules[_i].owner), rules[_i].line, strlen(rules[_i].line));
    shell(0, "%s/.ci/check-layers .", source_directory);
    shell(0, "mv %s/one.c %s", rules[_i].owner, rules[_i].stranger);
    assert_has(shell(1, "%s/.ci/check-layers .", source_directory),
               format("%s/one.c:1:", rules[_i].stranger));
}
