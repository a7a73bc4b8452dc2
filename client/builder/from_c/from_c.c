/* A patch from files that were written as one. */
#include "arch/toolchains.h"
#include "client/builder/builder.h"
#include "client/builder/from_c/modules.h"
#include "client/builder/output/origin.h"
#include "client/builder/support/files.h"
#include "client/builder/workspace/compiler.h"
#include "client/builder/workspace/headers.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_in_path(hp_arena *arena, const char *program) {
    const char *path = getenv("PATH");
    for (const char *at = path ? path : ""; *(at += strspn(at, ":")); at += strcspn(at, ":"))
        if (access(hp_format(arena, "%.*s/%s", (int)strcspn(at, ":"), at, program), X_OK) == 0)
            return true;
    return false;
}

/* GNU's tool for the target's architecture, or else LLVM's, which serves them all. */
static hp_error *add_cross_tool(hp_arena *arena, const char *gnu, const char *llvm,
                                hp_strings *arguments) {
    const char *own = hp_format(arena, "%s-%s", hp_toolchain_of(HP_MACHINE)->triplet, gnu);
    if (!is_in_path(arena, own) && !is_in_path(arena, llvm))
        return hp_fail(HOTPATCH_FAILED,
                       "the target is " HP_MACHINE_NAME " code, which takes %s or %s; install one",
                       own, llvm);
    APPEND(arena, arguments, is_in_path(arena, own) ? own : llvm);
    return NULL;
}

/* $CC may hold flags, as it may for make. */
static hp_error *add_compiler(hp_arena *arena, bool is_cxx, hp_strings *arguments) {
    const char *words = getenv(is_cxx ? "CXX" : "CC");
    for (const char *at = words ? words : ""; *(at += strspn(at, " ")); at += strcspn(at, " "))
        APPEND(arena, arguments, hp_format(arena, "%.*s", (int)strcspn(at, " "), at));
    if (!arguments->count && HP_PLANS_FOR_HOST)
        APPEND(arena, arguments, is_cxx ? "c++" : "cc");
    else if (!arguments->count)
        HP_TRY(
            add_cross_tool(arena, is_cxx ? "g++" : "gcc", is_cxx ? "clang++" : "clang", arguments));
    bool is_clang = false;
    bool has_target = HP_PLANS_FOR_HOST;
    HP_EACH (word, arguments) {
        is_clang |= **word != '-' && has_prefix(basename(*word), "clang");
        has_target |= has_prefix(*word, "--target") || strcmp(*word, "-target") == 0;
    }
    if (is_clang && !has_target)
        APPEND(arena, arguments,
               hp_format(arena, "--target=%s", hp_toolchain_of(HP_MACHINE)->triplet));
    return NULL;
}

static hp_error *compile(const builder *run, const char *source, const char *object) {
    hp_arena *arena = run->arena;
    const char *language = language_of(source);
    job compiler = {0};
    if (access(source, R_OK) != 0)
        return hp_fail_errno("cannot read %s", source);
    if (has_suffix(source, ".o"))
        return file_copy(source, object);
    if (!language)
        return hp_fail(BAD_USAGE, "%s is not a C or C++ file; a diff goes after --diff", source);
    HP_TRY(add_compiler(arena, strstr(language, "++"), &compiler.arguments));
    APPEND(arena, &compiler.arguments, "-O2", "-g", "-I", run->scratch,
           hp_format(arena, "-ffile-prefix-map=%s=include", run->scratch));
    HP_TRY(strings_append(arena, &compiler.arguments, run->command.items, run->command.count));
    /* These flags come last, to override any that were copied from the target's build. */
    APPEND(arena, &compiler.arguments, "-fPIC", "-fno-lto", "-fno-common", "-c",
           *source == '-' || *source == '@' ? hp_format(arena, "./%s", source) : source, "-o",
           object);
    compiler.log = run->as_json ? scratch_path(run, "log") : NULL;
    HP_TRY(job_run(&compiler));
    return job_check(&compiler, hp_format(arena, "compiling %s", source));
}

static hp_error *check_machine(const builder *run, const char *source, const char *object) {
    hp_buffer bytes = {0};
    Elf64_Ehdr header;
    HP_TRY(file_read(run->arena, object, &bytes));
    if (bytes.size < sizeof header || memcmp(bytes.bytes, ELFMAG, SELFMAG) != 0)
        return NULL;
    memcpy(&header, bytes.bytes, sizeof header);
    return header.e_machine == HP_MACHINE
               ? NULL
               : hp_refuse("%s is compiled for %s, and the target is " HP_MACHINE_NAME
                           " code; set CC and CXX to compilers for that, or unset them",
                           source, hp_machine_name(header.e_machine));
}

static hp_error *join(const builder *run, const hp_strings *objects, const char *output,
                      hp_buffer *joined) {
    job linker = {.log = scratch_path(run, "log"), .directory = run->scratch};
    if (HP_PLANS_FOR_HOST)
        APPEND(run->arena, &linker.arguments, "ld");
    else
        HP_TRY(add_cross_tool(run->arena, "ld", "ld.lld", &linker.arguments));
    APPEND(run->arena, &linker.arguments, "-r", "-o", output);
    HP_TRY(strings_append(run->arena, &linker.arguments, objects->items, objects->count));
    HP_TRY(job_run(&linker));
    HP_TRY(job_check(&linker, "joining the objects"));
    return file_read(run->arena, scratch_path(run, output), joined);
}

/* A patch has one pin. It goes to a library if the patch changes nothing else. */
static hp_error *choose_target(builder *run, const hp_buffer *written, const hp_module_files *files,
                               hp_image *debug) {
    hp_arena *arena = run->arena;
    hp_module_files changed = {0};
    HP_TRY(hp_changed_modules(arena, written, files, debug, run->metadata.module, &changed));
    const hp_module_file *only = changed.count == 1 ? changed.items : NULL;
    if (only && only->image != run->target && *only->image->build_id) {
        const char *program = run->metadata.module;
        run->target = only->image;
        run->target_path = only->path;
        HP_TRY(builder_accept_target(run, only->path));
        APPEND(arena, &run->summary.warnings,
               hp_format(arena,
                         "it changes only %s, so it is pinned to that and not to %s; `install` and "
                         "--all reach every program with that library",
                         run->metadata.module, program));
    }
    HP_EACH (file, &changed)
        if (file->image != run->target)
            APPEND(arena, &run->summary.warnings,
                   hp_format(arena, "it is pinned to %s, and so changes any build of %s%s",
                             run->metadata.module, basename(file->path),
                             *file->image->build_id ? "; to pin that too, make a patch for it alone"
                                                    : ", which has no build ID"));
    return NULL;
}

hp_error *build_from_c(builder *run) {
    hp_arena *arena = run->arena;
    hp_strings objects = {0};
    hp_strings unreadable = {0};
    hp_module_files files = {0};
    hp_image *debug = NULL;
    hp_buffer written = {0};
    hp_buffer pins = {0};
    jobs_catch_signals();
    if (run->debug_files.count)
        HP_TRY(file_open_image(arena, run->debug_files.items[0], &debug));
    HP_TRY(headers_provide(run->scratch));
    HP_EACH (source, &run->sources) {
        APPEND(arena, &objects, hp_format(arena, "%zu.o", objects.count));
        const char *object = scratch_path(run, objects.items[objects.count - 1]);
        HP_TRY(compile(run, *source, object));
        HP_TRY(check_machine(run, *source, object));
        hp_buffer text = {0};
        HP_TRY(file_read(arena, *source, &text));
        HP_TRY(origin_add_file(arena, basename(*source), &text, &run->metadata.origin));
    }
    HP_TRY(join(run, &objects, "written.o", &written));

    char *path = realpath(run->target_path, NULL);
    HP_TRY(hp_defer(arena, free, path));
    HP_PUSH(arena, &files, (hp_module_file){path ? path : run->target_path, run->target});
    HP_TRY(modules_find_libraries(run, &files, &unreadable));
    hp_error *error = choose_target(run, &written, &files, debug);
    if (debug && strcmp(debug->build_id, run->target->build_id) != 0) {
        hp_ignore(error);
        return hp_refuse("%s is for build %s, and the target is %s", run->debug_files.items[0],
                         *debug->build_id ? debug->build_id : "unknown", run->target->build_id);
    }
    if (!error)
        error = hp_pin_written(arena, &written, &files, run->target, debug, &run->metadata,
                               &run->summary, &pins);
    if (error && unreadable.count)
        error =
            hp_explain(error, "only root can read %s, which the process runs", unreadable.items[0]);
    if (error)
        return hp_explain(error, "the patch does not fit %s", run->target_path);
    HP_TRY(file_write(scratch_path(run, "pins.o"), pins.bytes, pins.size));
    return join(run, &(hp_strings){(const char *[]){"written.o", "pins.o"}, 2, 0}, "patch.o",
                &run->patch);
}
