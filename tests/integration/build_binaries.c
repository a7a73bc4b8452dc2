/* Patches from an old and a new binary, applied to a stripped victim and reverted; or refused. */
#include "tests/integration/build_project.h"

#include <glob.h>

static const project_case cases[] = {
    {"updates/groups", "gcc -O2"},
    {"updates/incidental", "gcc -O2"},
    {"updates/incidental", "clang -O2 -fPIC -shared"},
    {"updates/array-ends", "gcc -O2"},
    {"updates/unclear-address", "gcc -O2"},
    {"updates/short-jumps", "gcc -O2"},
    {"updates/uncertain", "gcc -O2"},
    {"updates/line-names", "gcc -O2"},
    {"updates/ownership", "gcc -O2"},
    {"statics", "gcc -O2 -fPIC -shared -Wl,-z,pack-relative-relocs"},
    {"tables", "gcc -O2"},
    {"strings", "clang -O2 -fuse-ld=lld"},
    {"cold", "gcc -O2"},
    {"imports", "gcc -O2 -fcf-protection -fuse-ld=mold"},
    {"thread-local", "gcc -O2 -fPIC -shared"},
    {"classes", "g++ -O2"},
    {"data", "gcc -O2"},
    {"hook-alone", "gcc -O2"},
    {"updates/line-states", "gcc -O2"},
    {"updates/linkage", "gcc -O2 -fPIC -shared"},
    {"updates/moved-alias", "gcc -O2 -fPIC -shared"},
    {"updates/seed", "gcc -O2"},
    {"updates/version-check", "gcc -O2"},
    {"updates/catches", "g++ -O2"},
    {"updates/sentinel", "gcc -O2"},
    {"updates/sentinel", "clang -O2 -fPIC -shared"},
    {"updates/anchors", "gcc -O2"},
};

static void follow_case(const project_case *one) {
    follow_script_from_binaries(unpack_project(one->project),
                                format("%s -I%s/lib/include", one->compiler, source_directory));
}

TEST_EACH(two_binaries_become_a_patch_or_are_refused, cases) {
    follow_case(&cases[_i]);
}

/* What only compilers and linkers for arm64 do. */
static const project_case arm64_cases[] = {
    {"updates/anchors", "gcc -O2 -fcf-protection"},
    {"updates/anchors", "clang -O3 -fuse-ld=lld"},
    {"updates/anchors", "gcc -Os -mcmodel=tiny"},
    {"updates/indexed-anchor", "gcc -O2"},
    {"updates/errata", "gcc -O2"},
    {"updates/errata", "gcc -O2 -Wl,--fix-cortex-a53-843419=adrp"},
    {"updates/errata", "gcc -O2 -fuse-ld=lld -Wl,--fix-cortex-a53-843419"},
    {"updates/catches", "clang++ -O2"},
    {"imports", "gcc -O2 -fpic -shared"},
    {"tables", "clang -O2"},
    {"tables", "clang -Oz"},
    {"atomics", "gcc -O2 -moutline-atomics"},
    {"thread-local", "clang -O2 -fPIC -shared"},
    {"thread-local", "gcc -O2 -fPIC -shared -mtls-dialect=trad"},
};

TEST_ROWS(two_arm64_binaries_become_a_patch_or_are_refused, IS_ARM64 ? COUNT(arm64_cases) : 0) {
    follow_case(&arm64_cases[_i]);
}

LONG_TEST_ROWS(two_binaries_for_arm64_get_their_verdict_on_this_host,
               COUNT(cases) + COUNT(arm64_cases)) {
    size_t row = (size_t)_i;
    CROSS_COMPILE();
    follow_case(row < COUNT(cases) ? &cases[row] : &arm64_cases[row - COUNT(cases)]);
}

/* The projects whose binaries cannot give what their diffs do. docs/updates.md has the reasons. */
static const struct {
    const char *project;
    const char *refusal;
    const char *script;   /* if the binaries give a patch instead */
    const char *compiler; /* the only one with which it differs, or NULL */
    bool is_for_arm64;
} differences[] = {
    {"library", .refusal = "cannot go into a patch", .is_for_arm64 = true},
    {"counter-values", .script = "\napply\nrevert\n", .is_for_arm64 = true},
    {"constants", .refusal = "the size of rates changes"},
    {"counters", .refusal = "a macro may number them"},
    {"lambdas", .refusal = "cannot be told from the others"},
    {"last-reader", .refusal = "removes the last reader of last"},
    {"once", .refusal = "none can be told from the others"},
    {"inlined-statics", .refusal = "none can be told from the others"},
    {"nested", .refusal = "a macro may number them"},
    {"references", .refusal = "removes the last reader of bound"},
    {"library", .refusal = "may belong to prefix", .compiler = "clang"},
    {"constructor-alone", .refusal = "the initial value of limit changes", .compiler = "clang"},
    {"hook-reads", .script = "\nsays limit keeps its old value unless the load hook sets it\n"},
    {"lines", .script = "\napply\nask line 0 = 12\nrevert\n"},
    {"protothread", .script = "\napply\nrevert\n", .compiler = "clang"},
    {"counter-values", .script = "\napply\nrevert\n", .compiler = "gcc"},
    {"new-library", .script = "\nrejected cbrt\n"},
};

/* Without these flags the project shows nothing. */
static const char *flags_for(const char *project) {
    if (strcmp(project, "linker-folded") == 0)
        return "-ffunction-sections -fuse-ld=lld -Wl,--icf=all";
    if (strcmp(project, "new-library") == 0)
        return "-fuse-ld=lld -Wl,--as-needed -lm";
    if (strcmp(project, "next-symbol") == 0)
        return "-fPIC -shared";
    return strstr(project, "whole-program") ? "-flto -fuse-ld=gold" : "";
}

static const char *script_for_binaries(const char *project, const char *compiler, char *script) {
    for (size_t i = 0; i < COUNT(differences); i++)
        if (strcmp(differences[i].project, project) == 0 &&
            (!differences[i].is_for_arm64 || builds_for_arm64()) &&
            (!differences[i].compiler || strstr(compiler, differences[i].compiler) == compiler))
            return differences[i].refusal ? format("\nrefused\nsays %s\n", differences[i].refusal)
                                          : differences[i].script;
    return without_wording(script);
}

/* These serve other tests, which show what their diffs give. That of `several` changes only text.
 */
static const char *verdict_of_unscripted(const char *project) {
    return strcmp(project, "several") == 0 ? "\nrefused\nsays changes no code\n"
                                           : "\nsays replaces\n";
}

enum {
    MAX_PROJECTS = 80
};

static const char *const toolchains[][2] = {
    {"gcc -O2", "g++ -O2 -std=c++20"},
    {"clang -O2 -fPIC -shared", "clang++ -O2 -std=c++20 -fPIC -shared"},
};

REGISTER(every_project_gives_the_same_verdict_from_its_binaries, COUNT(toolchains) * MAX_PROJECTS,
         true) {
    glob_t files;
    size_t row = (size_t)_i % MAX_PROJECTS;
    ck_assert_int_eq(glob(format("%s/tests/projects/*.txt", source_directory), 0, NULL, &files), 0);
    ck_assert_uint_le(files.gl_pathc, MAX_PROJECTS);
    REQUIRE(row < files.gl_pathc, "there are fewer projects");
    const char *file = strrchr(files.gl_pathv[row], '/') + 1;
    const char *project = strndup(file, strlen(file) - strlen(".txt"));
    char *script = unpack_project(project);
    bool has_script =
        strstr(script, "\nask ") || strstr(script, "\nrefused\n") || strstr(script, "\nsays ");
    REQUIRE(_i < MAX_PROJECTS || (strcmp(project, "main") != 0 && strcmp(project, "nested") != 0),
            "the project is an executable's, or gcc's");
    const char *compiler = toolchains[_i / MAX_PROJECTS][*shell(0, "find old -name '*.cc'") != 0];
    compiler = format("%s %s -I%s/lib/include", compiler,
                      has_script ? flags_for(project) : "-fPIC -shared", source_directory);
    fprintf(stderr, "%d: %s, %s\n", _i, project, compiler);
    const char *steps = has_script ? script_for_binaries(project, compiler, script)
                                   : verdict_of_unscripted(project);
    follow_script_from_binaries(strdup(steps), compiler);
}

LONG_TEST_ROWS(every_project_for_arm64_gets_that_verdict_on_this_host,
               COUNT(toolchains) * MAX_PROJECTS) {
    CROSS_COMPILE();
    every_project_gives_the_same_verdict_from_its_binaries_body(_i);
}
