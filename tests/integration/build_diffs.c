/* Diffs of each kind, built, applied to a stripped victim and reverted; or refused. */
#include "tests/integration/build_project.h"

static const struct {
    const char *project, *compiler;
} cases[] = {
    {"statics", "gcc -O2"},
    {"statics", "gcc -O0 -fno-pie -no-pie -fcommon -s"},
    {"statics", "clang -O2 -fPIC -shared -fvisibility=hidden -fuse-ld=mold"},
    {"once", "gcc -O2"},
    {"inlining", "gcc -O2"},
    {"inlining", "clang -O2 -g -fPIC -shared"},
    {"registers", "gcc -O2"},
    {"clones", "gcc -O3"},
    {"changed-clone", "gcc -O2"},
    {"cold", "gcc -O2"},
    {"gotos", "gcc -O0"},
    {"tables", "gcc -O2"},
    {"tables", "gcc -O0"},
    {"tables", "clang -O2 -fno-pie -no-pie"},
    {"strings", "gcc -O2"},
    {"strings", "gcc -O0"},
    {"lines", "gcc -O2"},
    {"pointers", "gcc -O2"},
    {"imports", "clang -O0 -fno-pie -no-pie"},
    {"imports", "gcc -O2 -fuse-ld=lld"},
    {"thread-local", "gcc -O2 -fPIC -shared"},
    {"files", "gcc -O2 -ffunction-sections -fdata-sections -Wl,--gc-sections"},
    {"signature", "gcc -O2 -fPIC -shared -fno-plt"},
    {"removed", "gcc -O2"},
    {"folded", "gcc -O2"},
    {"weak", "gcc -O2"},
    {"classes", "g++ -O2"},
    {"main", "gcc -O2"},
    {"layout", "gcc -O2"},
    {"data", "gcc -O2"},
    {"objects", "g++ -O2"},
    {"unseen", "gcc -O2"},
    {"nothing", "gcc -O2"},
    {"assembly", "gcc -O2"},
    {"whole-program", "gcc -O2 -flto"},
    {"linker-folded", "gcc -O2 -ffunction-sections -fuse-ld=lld -Wl,--icf=all"},
};

TEST_EACH(a_diff_becomes_a_patch_or_is_refused, cases) {
    follow_script(unpack_project(cases[_i].project), cases[_i].compiler);
}

/* What is said depends on the compiler. What the victim does must not. */
static char *without_wording(char *script) {
    char *kept = format("\n");
    for (char *line = NULL; (line = strsep(&script, "\n"));)
        if (strncmp(line, "says ", 5) != 0 && strncmp(line, "omits ", 6) != 0)
            kept = format("%s%s\n", kept, line);
    return kept;
}

static const char *const compilers[][2] = {{"gcc", "g++"}, {"clang", "clang++"}};
static const char *const flags[] = {
    "-O0",
    "-O1 -g",
    "-Os -fuse-ld=gold",
    "-O3 -fuse-ld=lld",
    "-O2 -fno-pie -no-pie",
    "-O0 -fno-pie -no-pie",
    "-O2 -static",
    "-O2 -fPIC -shared",
    "-O0 -fPIC -shared -fvisibility=hidden",
    "-O2 -fPIC -shared -Wl,-Bsymbolic -fno-plt -fuse-ld=lld",
    "-O2 -fcf-protection -fstack-protector-all -D_FORTIFY_SOURCE=2 -gdwarf-4 -fuse-ld=mold"};
static const char *const projects[] = {
    "statics",   "once",    "inlining", "registers", "clones",  "changed-clone", "cold",
    "tables",    "strings", "lines",    "pointers",  "imports", "thread-local",  "files",
    "signature", "removed", "folded",   "weak",      "classes", "library",       "layout",
    "data",      "objects", "nothing",  "unseen"};

REGISTER(every_project_with_every_toolchain, COUNT(compilers) * COUNT(flags) * COUNT(projects),
         true) {
    size_t row = (size_t)_i;
    const char *name = projects[row % COUNT(projects)];
    char *script = without_wording(unpack_project(name));
    bool is_cxx = *shell(0, "find old -name '*.cc'");
    /* Diagonally, so that a run that is cut short has seen some of everything. */
    row = (row / COUNT(projects) + row % COUNT(projects)) % (COUNT(compilers) * COUNT(flags));
    const char *compiler =
        format("%s %s", compilers[row % COUNT(compilers)][is_cxx], flags[row / COUNT(compilers)]);
    REQUIRE(!strstr(compiler, "-static") || !(strstr("imports library", name)),
            "a static program lacks what the diff takes from a library");
    fprintf(stderr, "%d: %s, %s\n", _i, name, compiler);
    follow_script(script, compiler);
}
