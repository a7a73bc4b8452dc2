#include "client/builder/workspace/compiler.h"

#include "client/builder/support/files.h"

#include <stdlib.h>
#include <string.h>

const char *language_of(const char *path) {
    static const char *const languages[][2] = {
        {"c", ".c"},          {"c++", ".cc .cpp .cxx .c++ .cp .C .CPP"},
        {"cpp-output", ".i"}, {"c++-cpp-output", ".ii"},
        {"assembler", ".s"},  {"assembler-with-cpp", ".S .sx"}};
    const char *suffix = strrchr(basename(path), '.');
    for (size_t i = 0; suffix && i < HP_COUNT(languages); i++)
        if (is_word_of(suffix, languages[i][1]))
            return languages[i][0];
    return NULL;
}

bool is_header(const char *path) {
    const char *suffix = strrchr(basename(path), '.');
    return suffix && is_word_of(suffix, ".h .hh .hpp .hxx .h++ .H .tcc .inl .ipp .inc");
}

static bool takes_value(const char *option) {
    return is_word_of(
        option, "-I -D -U -L -l -B -T -u -z -e -A -F -MF -MT -MQ -MJ -include -imacros -isystem "
                "-iquote -idirafter -iprefix -iwithprefix -iwithprefixbefore -isysroot "
                "-imultilib -include-pch -Xlinker -Xassembler -Xpreprocessor -Xclang -mllvm "
                "--param --sysroot -target -aux-info -specs -wrapper -dumpbase -dumpbase-ext "
                "-dumpdir -rpath -serialize-diagnostics --config");
}

static bool makes_no_code(const char *option) {
    return is_word_of(option, "- -E -S -M -MM -fsyntax-only -### -cc1 -cc1as -emit-llvm --version "
                              "--help --analyze") ||
           has_prefix(option, "-print-") || has_prefix(option, "--print-");
}

static const char *language_for(const char *program, const char *stated, const char *path) {
    const char *language = stated ? stated : language_of(path);
    if (!stated && language && strcmp(language, "c") == 0 && strstr(basename(program), "++"))
        return "c++";
    return language && is_word_of(language,
                                  "c c++ cpp-output c++-cpp-output assembler assembler-with-cpp")
               ? language
               : NULL;
}

hp_error *command_line_parse(hp_arena *arena, char **argv, command_line *line) {
    const char *stated = NULL;
    size_t others = 0;
    *line = (command_line){.links = true, .is_of_interest = true};
    for (char **at = argv + 1; *at; at++) {
        argument one = {*at, ARGUMENT_FLAG, NULL};
        bool is_output = has_prefix(*at, "-o");
        bool is_language = has_prefix(*at, "-x");
        bool has_next = at[1] && (is_output || is_language ? !(*at)[2] : takes_value(*at));
        if (is_output || is_language) {
            const char *value = has_next ? at[1] : *at + 2;
            one.role = is_output ? ARGUMENT_OUTPUT : ARGUMENT_LANGUAGE;
            *(is_output ? &line->output : &stated) =
                is_language && strcmp(value, "none") == 0 ? NULL : value;
        } else if (strcmp(*at, "-c") == 0) {
            one.role = ARGUMENT_OUTPUT;
            line->links = false;
        } else if (makes_no_code(*at)) {
            line->is_of_interest = false;
        } else if (**at != '-') {
            one.language = language_for(argv[0], stated, *at);
            one.role = one.language ? ARGUMENT_SOURCE : ARGUMENT_OTHER_INPUT;
            ++*(one.language ? &line->sources : &others);
            line->is_of_interest &= one.language || (!stated && !is_header(*at));
            line->is_of_interest &= !has_prefix(*at, "/dev/std") && !has_prefix(*at, "/dev/fd/");
        }
        HP_PUSH(arena, &line->arguments, one);
        if (has_next)
            HP_PUSH(arena, &line->arguments, (argument){*++at, one.role, NULL});
    }
    bool writes_no_file =
        line->output && (strcmp(line->output, "-") == 0 || strcmp(line->output, "/dev/null") == 0);
    if (writes_no_file || !(line->sources + others) ||
        (!line->links && (others || (line->output && line->sources > 1))))
        line->is_of_interest = false;
    return NULL;
}

#define TEXTS_OF(unit)                                                                             \
    {                                                                                              \
        &(unit)->key, &(unit)->program, &(unit)->directory, &(unit)->source, &(unit)->language,    \
            &(unit)->output, &(unit)->obstacle                                                     \
    }

hp_error *compilation_save(const compilation *unit, const char *path) {
    HP_SCRATCH(scratch);
    const char *const *texts[] = TEXTS_OF(unit);
    hp_strings list = {0};
    for (size_t i = 0; i < HP_COUNT(texts); i++)
        APPEND(&scratch, &list, *texts[i]);
    APPEND(&scratch, &list, hp_format(&scratch, "%zu", unit->flags.count));
    HP_TRY(strings_append(&scratch, &list, unit->flags.items, unit->flags.count));
    HP_TRY(strings_append(&scratch, &list, unit->environment.items, unit->environment.count));
    return file_write_list(path, &list);
}

hp_error *compilation_load(hp_arena *arena, const char *path, compilation *unit) {
    const char **texts[] = TEXTS_OF(unit);
    const size_t fixed = HP_COUNT(texts) + 1;
    hp_strings list = {0};
    HP_TRY(file_read_list(arena, path, &list));
    size_t flags = list.count > fixed ? strtoul(list.items[fixed - 1], NULL, 10) : 0;
    if (!flags || flags > list.count - fixed)
        return hp_fail(HOTPATCH_FAILED, "%s is damaged", path);
    for (size_t i = 0; i < HP_COUNT(texts); i++)
        *texts[i] = list.items[i];
    unit->flags = (hp_strings){list.items + fixed, flags, 0};
    unit->environment = (hp_strings){list.items + fixed + flags, list.count - fixed - flags, 0};
    return NULL;
}

bool compilation_is_by_clang(const compilation *unit) {
    return strstr(basename(unit->program), "clang");
}

hp_error *compilation_job(hp_arena *arena, const compilation *unit, job *compiler) {
    *compiler =
        (job){.program = unit->program, .settings = unit->environment, .has_own_environment = true};
    return strings_append(arena, &compiler->arguments, unit->flags.items, unit->flags.count);
}

hp_error *compilation_preprocess(hp_arena *arena, const compilation *unit, const char *output,
                                 job *compiler) {
    HP_TRY(compilation_job(arena, unit, compiler));
    /* The dates are fixed, so that the time of a build is not taken for a change. */
    APPEND(arena, &compiler->arguments, "-w", "-D__DATE__=\"??? ?? ????\"",
           "-D__TIME__=\"??:??:??\"", "-D__TIMESTAMP__=\"??? ??? ?? ??:??:?? ????\"", "-E", "-x",
           unit->language, unit->source, "-o", output);
    return NULL;
}

bool is_assembly(const char *language) {
    return language && has_prefix(language, "assembler");
}

bool compilation_is_optimised_at_link(const compilation *unit) {
    bool has_lto = false;
    HP_EACH (flag, &unit->flags)
        has_lto = strcmp(*flag, "-flto") == 0 || has_prefix(*flag, "-flto=") ||
                  (has_lto && strcmp(*flag, "-fno-lto") != 0);
    return has_lto && !is_assembly(unit->language);
}
