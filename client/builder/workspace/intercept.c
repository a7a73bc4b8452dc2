#include "client/builder/workspace/intercept.h"

#include "client/builder/objects/rebuild.h"
#include "client/builder/support/files.h"
#include "client/builder/workspace/compiler.h"
#include "client/builder/workspace/foreign.h"
#include "client/builder/workspace/headers.h"
#include "client/builder/workspace/preload/preload.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    hp_arena *arena;
    const char *records, *cache;
    command_line line;
    compilation common;
    bool adds_debug_information;
    int code;
} interception;

static const char *temporary(const interception *call, const char *suffix) {
    return hp_format(call->arena, "%s/%d%s", call->records, getpid(), suffix);
}

static const char *find_obstacle(const compilation *unit, const hp_buffer *text) {
    if (has_prefix(unit->language, "assembler"))
        return "is not made from C or C++";
    if (compilation_is_optimised_at_link(unit))
        return "is compiled with link-time optimisation (-flto)";
    return text->size && memmem(text->bytes, text->size, ".incbin", 7)
               ? "embeds a file with .incbin"
               : "";
}

static const char *key_of(hp_arena *arena, const compilation *unit, const hp_buffer *contents) {
    SHA2_CTX hash;
    struct stat compiler = {0};
    stat(unit->program, &compiler);
    SHA256Init(&hash);
    hash_text(&hash, hp_format(arena, HOTPATCH_VERSION " %s %lld %lld", unit->program,
                               (long long)compiler.st_size, (long long)compiler.st_mtime));
    hash_text(&hash, unit->directory);
    hash_text(&hash, unit->source);
    hash_text(&hash, unit->language);
    hash_text(&hash, unit->output);
    HP_EACH (flag, &unit->flags)
        hash_text(&hash, *flag);
    SHA256Update(&hash, contents->bytes, contents->size);
    return hash_finish(arena, &hash);
}

/* Preprocesses into the object's path, because the compiler names its dependency file after that.
 */
static hp_error *preprocess(interception *call, const compilation *unit, const char *object,
                            hp_buffer *text) {
    job compiler;
    if (strcmp(unit->language, "assembler") == 0 || strstr(unit->language, "cpp-output"))
        return file_read(call->arena, unit->source, text);
    HP_TRY(compilation_preprocess(call->arena, unit, object, &compiler));
    compiler.log = "/dev/null";
    HP_TRY(job_run(&compiler));
    HP_TRY(job_check(&compiler, "the preprocessor"));
    hp_error *error = file_read(call->arena, object, text);
    unlink(object);
    return error;
}

static void repeat(const hp_buffer *log) {
    fwrite(log->bytes, 1, log->size, stderr);
}

static hp_error *compile_afresh(interception *call, const compilation *unit, const char *object,
                                hp_buffer *log) {
    job compiler;
    HP_TRY(compilation_job(call->arena, unit, &compiler));
    APPEND(call->arena, &compiler.arguments, "-c", "-x", unit->language, unit->source, "-o",
           object);
    compiler.log = temporary(call, ".log");
    HP_TRY(job_run(&compiler));
    HP_TRY(file_read(call->arena, compiler.log, log));
    unlink(compiler.log);
    call->code = compiler.code;
    return NULL;
}

static hp_error *keep_object(interception *call, compilation *unit, const char *object,
                             hp_buffer *text, const hp_buffer *log) {
    hp_arena *arena = call->arena;
    hp_buffer bytes = {0};
    HP_TRY(file_read(arena, object, &bytes));
    /* Files that an assembler includes show only in the object, so that goes into the key. */
    if (*unit->obstacle && !strstr(unit->obstacle, "-flto")) {
        size_t size = text->size;
        hp_put(text, bytes.bytes, bytes.size);
        unit->key = key_of(arena, unit, text);
        text->size = size;
    }
    if (hp_succeeded(hp_unit_mark(&bytes, hp_format(arena, HP_MARK_PREFIX "%s", unit->key))))
        HP_TRY(file_write(object, bytes.bytes, bytes.size));
    HP_TRY(
        file_write(hp_format(arena, "%s/%s.log", call->cache, unit->key), log->bytes, log->size));
    return file_write(hp_format(arena, "%s/%s.o", call->cache, unit->key), bytes.bytes, bytes.size);
}

static hp_error *compile(interception *call, const argument *source, const char *object) {
    hp_arena *arena = call->arena;
    compilation unit = call->common;
    hp_buffer text = {0};
    hp_buffer log = {0};
    unit.source = source->text;
    unit.language = source->language;
    unit.output = call->line.output ? call->line.output : "";
    /* If preprocessing fails, let the compiler report the error. */
    if (!hp_succeeded(preprocess(call, &unit, object, &text))) {
        HP_TRY(compile_afresh(call, &unit, object, &log));
        repeat(&log);
        return call->code ? NULL
                          : hp_fail(HOTPATCH_FAILED, "%s compiles, but cannot be preprocessed",
                                    unit.source);
    }
    unit.obstacle = find_obstacle(&unit, &text);
    unit.key = key_of(arena, &unit, &text);
    const char *cached = hp_format(arena, "%s/%s", call->cache, unit.key);
    if (file_exists(hp_format(arena, "%s.o", cached))) {
        HP_TRY(file_read(arena, hp_format(arena, "%s.log", cached), &log));
        HP_TRY(file_copy(hp_format(arena, "%s.o", cached), object));
    } else {
        HP_TRY(compile_afresh(call, &unit, object, &log));
        if (!call->code)
            HP_TRY(keep_object(call, &unit, object, &text, &log));
    }
    /* A cached object's warnings are printed again, since configure may judge a flag by them. */
    repeat(&log);
    if (call->code)
        return NULL;
    FILE *progress = fopen(hp_format(arena, "%s/progress", call->records), "ae");
    if (progress) {
        fputc('.', progress);
        fclose(progress);
    }
    HP_TRY(file_write(hp_format(arena, "%s/%s.i", call->records, unit.key), text.bytes, text.size));
    return compilation_save(&unit, hp_format(arena, "%s/%s.unit", call->records, unit.key));
}

static bool strips(const char *option) {
    return strcmp(option, "-s") == 0 || strcmp(option, "--strip-all") == 0 ||
           strcmp(option, "-strip-all") == 0 || strcmp(option, "-x") == 0 ||
           strcmp(option, "--discard-all") == 0 || strcmp(option, "--strip-debug") == 0;
}

/* Adds a flag for the linker, without any option that strips. Symbols do not affect loaded code. */
static hp_error *add_keeping_symbols(hp_arena *arena, const char *flag, hp_strings *arguments) {
    const char *kept = "-Wl";
    if (strips(flag)) {
        arguments->count -= strcmp(arguments->items[arguments->count - 1], "-Xlinker") == 0;
        return NULL;
    }
    if (!has_prefix(flag, "-Wl,"))
        return strings_append(arena, arguments, &flag, 1);
    for (const char *at = flag + 3; *at; at += 1 + strcspn(at + 1, ",")) {
        const char *part = hp_format(arena, "%.*s", (int)strcspn(at + 1, ","), at + 1);
        if (!strips(part))
            kept = hp_format(arena, "%s,%s", kept, part);
    }
    return strings_append(arena, arguments, &kept, kept[3] != 0);
}

static bool is_for_linker(const char *flag) {
    return has_prefix(flag, "-Wl,") || (flag[0] == '-' && flag[1] && strchr("lT-", flag[1]));
}

static hp_error *keep_linked(interception *call) {
    hp_arena *arena = call->arena;
    char *path = realpath(call->line.output ? call->line.output : "a.out", NULL);
    SHA2_CTX hash;
    if (!path)
        return NULL;
    HP_TRY(hp_defer(arena, free, path));
    SHA256Init(&hash);
    hash_text(&hash, path);
    const char *stem = hp_format(arena, "%s/%s", call->records, hash_finish(arena, &hash));
    HP_TRY(file_copy(path, hp_format(arena, "%s.elf", stem)));
    hp_strings link = {0};
    foreign_objects foreign = {0};
    APPEND(arena, &link, path);
    HP_EACH (one, &call->line.arguments) {
        if (one->role == ARGUMENT_FLAG && is_for_linker(one->text))
            APPEND(arena, &link, one->text);
        /* Inputs are hashed now, because make deletes intermediate files. */
        if (one->role == ARGUMENT_OTHER_INPUT && !strstr(basename(one->text), ".so"))
            HP_TRY(foreign_add(arena, one->text, one->text, &foreign));
    }
    HP_TRY(foreign_save(&foreign, hp_format(arena, "%s.foreign", stem)));
    return file_write_list(hp_format(arena, "%s.link", stem), &link);
}

static hp_error *compile_and_link(interception *call) {
    hp_arena *arena = call->arena;
    job linker = {.program = call->common.program};
    APPEND(arena, &linker.arguments, call->common.flags.items[0]);
    if (call->line.sources && compilation_is_by_clang(&call->common)) {
        APPEND(arena, &linker.arguments, "-Qunused-arguments");
        APPEND(arena, &call->common.flags, "-Qunused-arguments");
    }
    HP_EACH (one, &call->line.arguments) {
        if (one->role == ARGUMENT_SOURCE) {
            const char *object =
                temporary(call, hp_format(arena, "-%zu.o", linker.arguments.count));
            HP_TRY(compile(call, one, object));
            APPEND(arena, &linker.arguments, object);
        } else if (one->role != ARGUMENT_LANGUAGE) {
            HP_TRY(add_keeping_symbols(arena, one->text, &linker.arguments));
        }
        if (call->code)
            return NULL;
    }
    if (call->adds_debug_information)
        APPEND(arena, &linker.arguments, "-g");
    HP_TRY(job_run(&linker));
    call->code = linker.code;
    return call->code ? NULL : keep_linked(call);
}

static hp_error *compile_only(interception *call) {
    HP_EACH (one, &call->line.arguments) {
        if (one->role != ARGUMENT_SOURCE || call->code)
            continue;
        const char *name = basename(one->text);
        const char *dot = strrchr(name, '.');
        const char *object = hp_format(call->arena, "%.*s.o",
                                       (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
        HP_TRY(compile(call, one, call->line.output ? call->line.output : object));
    }
    return NULL;
}

static void free_arguments(void *argv) {
    freeargv(argv);
}

static hp_error *act_as_compiler(interception *call, int argc, char **argv) {
    hp_arena *arena = call->arena;
    compilation *common = &call->common;
    const char *prefix_map = getenv(ENV_PREFIX_MAP);
    char **expanded = argv;
    expandargv(&argc, &expanded);
    if (expanded != argv)
        HP_TRY(hp_defer(arena, free_arguments, expanded));
    HP_TRY(command_line_parse(arena, expanded, &call->line));
    if (call->cache)
        HP_TRY(headers_expose(call->cache));
    if (!call->line.is_of_interest || !call->records || !call->cache) {
        execv(common->program, argv);
        return hp_fail_errno("cannot run %s", common->program);
    }
    char *directory = getcwd(NULL, 0);
    if (!directory)
        return hp_fail_errno("cannot tell the working directory");
    HP_TRY(hp_defer(arena, free, directory));
    common->directory = directory;
    APPEND(arena, &common->flags, argv[0]);
    /* Our prefix map goes first, so that the build's own maps take precedence. */
    if (prefix_map)
        APPEND(arena, &common->flags, prefix_map);
    HP_EACH (one, &call->line.arguments)
        if (one->role == ARGUMENT_FLAG)
            APPEND(arena, &common->flags, one->text);
    /* Such a build is compared by its linked files, which need DWARF. That alters no code. */
    call->adds_debug_information = getenv(ENV_DEBUG) || compilation_is_optimised_at_link(common);
    if (call->adds_debug_information)
        APPEND(arena, &common->flags, "-g");
    for (char **setting = environ; *setting; setting++)
        APPEND(arena, &common->environment, *setting);
    return call->line.links ? compile_and_link(call) : compile_only(call);
}

int intercept(const char *program, int argc, char **argv) {
    HP_SCRATCH(arena);
    interception call = {&arena, getenv(ENV_RECORDS), getenv(ENV_CACHE), .common.program = program};
    hp_error *error = act_as_compiler(&call, argc, argv);
    if (error)
        fprintf(stderr, "hotpatch-build: %s\n", error->message);
    return hp_succeeded(error) ? call.code : EXIT_FAILURE;
}
