#include "tests/integration/build_project.h"

static bool is_crossing;

bool has_cross_tools(void) {
    return !IS_ARM64 && *shell(0, "command -v hotpatch-build-aarch64 >/dev/null && "
                                  "command -v aarch64-linux-gnu-g++ || true");
}

void use_cross_tools(void) {
    is_crossing = true;
    shell(0, "sh %s/tests/projects/cross-tools cross %s", source_directory, source_directory);
    setenv("PATH", format("%s/cross:%s", getcwd(NULL, 0), getenv("PATH")), 1);
}

bool builds_for_arm64(void) {
    return IS_ARM64 || is_crossing;
}

static bool is_ours(const char *architecture) {
    return strcmp(architecture, builds_for_arm64() ? "arm64" : "x86") == 0;
}

static char *own_lines(char *script) {
    char *kept = format("%s", "");
    for (char *line = NULL; (line = strsep(&script, "\n")) && script;) {
        bool is_marked = strncmp(line, "x86: ", 5) == 0 || strncmp(line, "arm64: ", 7) == 0;
        if (!is_marked || is_ours(strsep(&line, ":")))
            kept = format("%s%s\n", kept, line + is_marked);
    }
    return kept;
}

static void append_line(const char *tree, const char *file, const char *line) {
    const char *path = format("%s/%s", tree, file);
    FILE *out = fopen(path, "a");
    if (!out) {
        shell(0, "mkdir -p \"$(dirname '%s')\"", path);
        out = fopen(path, "a");
    }
    ck_assert_ptr_nonnull(out);
    fprintf(out, "%s\n", line);
    fclose(out);
}

char *unpack_text(char *text) {
    char *sources = strstr(text, "=== ");
    const char *file = NULL;
    ck_assert_ptr_nonnull(sources);
    char *script = strndup(text, (size_t)(sources - text));
    for (char *line = NULL; (line = strsep(&sources, "\n")) && sources;) {
        if (strncmp(line, "=== ", 4) == 0) {
            line += 4;
            file = strsep(&line, " ");
            file = !line || is_ours(line) ? file : NULL;
            continue;
        }
        if (!file)
            continue;
        if (*line != '+')
            append_line("old", file, line + (*line == '-'));
        if (*line != '-')
            append_line("new", file, line + (*line == '+'));
    }
    shell(1, "diff -ruN old new >fix.diff");
    return own_lines(script);
}

char *unpack_project(const char *name) {
    return unpack_text(read_file(format("%s/tests/projects/%s.txt", source_directory, name), NULL));
}

char *project_command(const char *compiler) {
    static const char protection[] = "-fcf-protection";
    const char *harness = is_crossing ? format("%s/cross/harness.o", getcwd(NULL, 0))
                                      : format("%s/tests/harness.o", build_directory);
    const char *flag = builds_for_arm64() ? strstr(compiler, protection) : NULL;
    if (flag)
        compiler = format("%.*s-mbranch-protection=standard%s", (int)(flag - compiler), compiler,
                          flag + strlen(protection));
    const char *compile = format("%s -pthread -I%s/tests/victims $(find . -name \"*.c\" -o -name "
                                 "\"*.cc\" -o -name \"*.S\" | sort)",
                                 compiler, source_directory);
    if (strstr(compiler, "-shared"))
        return format("%s -o libpart.so && cc %s -L. -Wl,--no-as-needed -lpart -o victim", compile,
                      harness);
    return format("%s %s -o victim", compile, harness);
}

void build_target(const char *command) {
    shell(0,
          "cp -r old built && (cd built && %s) && for file in $(find built -name victim -o "
          "-name libpart.so); do strip $file -o ${file##*/}; done",
          command);
}

static char *after(char *line, const char *word) {
    size_t length = strlen(word);
    bool matches = strncmp(line, word, length) == 0 && (line[length] == ' ' || !line[length]);
    return matches ? line + length + (line[length] == ' ') : NULL;
}

static void act(victim *target, char *line) {
    char *rest = NULL;
    if ((rest = after(line, "ask"))) {
        const char *question = strsep(&rest, "=");
        long answer = ask(target, "%s", question);
        ck_assert_msg(answer == strtol(rest, NULL, 10), "%sgave %ld, not%s", question, answer,
                      rest);
    } else if (after(line, "start")) {
        tell(target, "%s", line);
    } else if ((rest = after(line, "release"))) {
        assert_answer(target, "release", strtol(rest, NULL, 10));
    } else if ((rest = after(line, "apply"))) {
        ctl(0, "apply", target, "fix.hp %s", rest);
    } else if ((rest = after(line, "rejected"))) {
        assert_has(ctl(3, "apply", target, "fix.hp"), rest);
    } else if ((rest = after(line, "busy"))) {
        ctl(4, "apply", target, "fix.hp %s", rest);
    } else {
        ck_assert_str_eq(line, "revert");
        ctl(0, "revert", target, "fix");
        assert_pristine(target->pid);
    }
}

static const char *build_from_diff(int code, const char *compiler, const char *options) {
    return shell(
        code, "hotpatch-build --source old --diff fix.diff --target %s -o fix.hp %s -- sh -c '%s'",
        strstr(compiler, "-shared") ? "libpart.so" : "victim", options, project_command(compiler));
}

static const char *build_from_binaries(int code, const char *compiler, const char *options) {
    const char *module = strstr(compiler, "-shared") ? "libpart.so" : "victim";
    return shell(code,
                 "hotpatch-build --target %s --debug-file built/%s --new updated/%s -o fix.hp %s",
                 module, module, module, options);
}

typedef const char *patch_maker(int code, const char *compiler, const char *options);

static const char *run_builder(patch_maker *make, int code, const char *compiler,
                               const char *options) {
    const char *said = make(code, compiler, options);
    ck_assert_int_eq(access("fix.hp", F_OK) != 0, code != 0);
    return said;
}

static void follow(patch_maker *make, char *script, const char *compiler) {
    victim target = {0};
    const char *said = run_builder(make, strstr(script, "\nrefused\n") ? 3 : 0, compiler, "");
    for (char *line = NULL; (line = strsep(&script, "\n"));) {
        const char *says = after(line, "says");
        const char *omits = after(line, "omits");
        if (says || omits) {
            assert_has_at(__FILE__, __LINE__, said, says ? says : omits, says);
        } else if (after(line, "build")) {
            said = run_builder(make, 0, compiler, after(line, "build"));
        } else if (*line && *line != '#' && !after(line, "refused") && !is_crossing) {
            if (!target.pid) {
                start_daemon();
                target = run_victim("./victim");
            }
            act(&target, line);
        }
    }
}

void follow_script(char *script, const char *compiler) {
    build_target(project_command(compiler));
    follow(build_from_diff, script, compiler);
}

void build_both_versions(const char *compiler) {
    const char *command = project_command(format("%s -g", compiler));
    build_target(command);
    shell(0, "cp -r new updated && cd updated && %s", command);
}

void follow_script_from_binaries(char *script, const char *compiler) {
    build_both_versions(compiler);
    follow(build_from_binaries, script, compiler);
}

char *without_wording(char *script) {
    char *kept = format("\n");
    for (char *line = NULL; (line = strsep(&script, "\n"));)
        if (strncmp(line, "says ", 5) != 0 && strncmp(line, "omits ", 6) != 0)
            kept = format("%s%s\n", kept, line);
    return kept;
}
