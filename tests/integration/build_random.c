/* Random programs and diffs. A process must answer like the old program, then like the rebuilt one
 * while it is patched, and like the old one again after the revert. Its callbacks, heap objects and
 * statics live through both switches.
 *
 * SEEDS=N runs N seeds in place of a few, and FIRST_SEED=N says where they begin. */
#include "tests/integration/build_project.h"
#include "tests/integration/random_program.h"

enum {
    DEFAULT_SEEDS = 8,
    QUESTIONS_PER_PHASE = 120
};

static size_t setting(const char *name, size_t otherwise) {
    const char *value = getenv(name);
    return value && *value ? strtoul(value, NULL, 10) : otherwise;
}

typedef struct {
    uint64_t state;
    const char *description;
    victim subject, old, rebuilt;
} trial;

static void ask_all(trial *run, const char *phase, bool is_patched) {
    for (int i = 0; i < QUESTIONS_PER_PHASE; i++) {
        uint64_t probe = next_random(&run->state) % RANDOM_PROBES;
        uint64_t argument = next_random(&run->state) % (is_patched ? 16 : 12);
        bool is_new = argument >= 12;
        const char *question = format("p%d %d", (int)probe,
                                      (int)(is_new ? FIRST_NEW_ARGUMENT + argument % 4 : argument));
        const char *old = is_new ? "" : format("%s", tell(&run->old, "%s", question));
        const char *rebuilt = format("%s", tell(&run->rebuilt, "%s", question));
        const char *answer = tell(&run->subject, "%s", question);
        ck_assert_msg(strcmp(answer, is_patched ? rebuilt : old) == 0,
                      "%s, %s: %s gave %s; the old program gives %s, and the rebuilt one %s",
                      run->description, phase, question, answer, old, rebuilt);
    }
    assert_answer(&run->subject, "version 0", is_patched ? 2 : 1);
}

static void switch_and_compare(trial *run) {
    start_daemon();
    run->subject = run_victim("./victim");
    run->old = run_victim("./victim");
    run->rebuilt = run_victim("env -C rebuilt LD_LIBRARY_PATH=. ./victim");
    ask_all(run, "before the patch", false);
    ctl(0, "apply", &run->subject, "fix.hp");
    ask_all(run, "while patched", true);
    ctl(0, "revert", &run->subject, "fix");
    ask_all(run, "after the revert", false);
}

/* Any eight seeds in a row cover both languages and both compilers, with and without optimising. */
static const char *compiler_for(size_t seed, uint64_t *state) {
    static const char *const compilers[] = {"gcc", "g++", "clang", "clang++"};
    static const char *const levels[] = {"-O2", "-O2", "-O2", "-O1", "-O3", "-Os"};
    static const char *const others[] = {"", "", "-g", "-fno-pie -no-pie", "-fPIC -shared"};
    const char *level = levels[next_random(state) % COUNT(levels)];
    return format("%s -w -std=%s %s %s", compilers[seed % 4], seed % 2 ? "gnu++17" : "gnu17",
                  seed & 4 ? "-O0" : level, others[next_random(state) % COUNT(others)]);
}

TEST_ROWS(a_patched_random_program_answers_like_the_rebuilt_one, setting("SEEDS", DEFAULT_SEEDS)) {
    size_t seed = setting("FIRST_SEED", 0) + (size_t)_i;
    trial run = {.state = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15)};
    const char *compiler = compiler_for(seed, &run.state);
    const char *command = project_command(compiler);
    const char *headers = format("export CPATH=%s/lib/include", source_directory);
    run.description = format("seed %zu, %s", seed, compiler);
    unpack_text(random_program(&run.state, seed % 2));
    build_target(format("%s && %s", headers, command));
    shell(0, "cp -r new rebuilt && cd rebuilt && %s && %s", headers, command);
    char *said = shell(0,
                       "hotpatch-build -q --source old --diff fix.diff --target %s -o fix.hp -- sh "
                       "-c '%s' || true",
                       strstr(compiler, "-shared") ? "libpart.so" : "victim", command);
    REQUIRE(!strstr(compiler, "-Os") || !strstr(said, "is too short for a jump"),
            "a probe has no room for a jump");
    ck_assert_msg(access("fix.hp", F_OK) == 0, "%s: %.2000s", run.description, said);
    switch_and_compare(&run);
}
