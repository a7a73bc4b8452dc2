/* Compiles the changed units a second time, with a section for each function. The user's build must
 * keep its own flags, or it would not reproduce the target. */
#include "client/builder/from_diff/changes.h"

#include "arch/compiled.h"
#include "client/builder/source/counters.h"
#include "client/builder/support/files.h"

#include <string.h>

enum {
    BATCH_SIZE = 8
};

typedef struct {
    const compilation *unit;
    const char *text; /* the path of its preprocessed source */
    const char *object;
    const char *fallback; /* the text with its true line numbers, while `text` has the old ones */
    hp_unit *result;
    const hp_unit *predecessor; /* for a unit of the second build, that of the first */
    bool is_as_built;           /* see hp_unit */
} recompilation;

typedef HP_VECTOR(recompilation) recompilations;
typedef HP_VECTOR(job) jobs;

/* None of these flags alters the code. The last keeps structs that only sizeof or offsetof names.
 */
static const char *const added_flags[] = {"-w",
                                          "-ffunction-sections",
                                          "-g2",
                                          "-gno-split-dwarf",
                                          "-fno-debug-types-section",
                                          "-fno-eliminate-unused-debug-types"};

static const char *const *separating_flags(const compilation *unit) {
    return hp_flags_for_separate_atoms(compilation_is_by_clang(unit));
}

static hp_error *add_flags(hp_arena *arena, const recompilation *one, hp_strings *flags) {
    HP_TRY(strings_append(arena, flags, added_flags, HP_COUNT(added_flags)));
    if (one->is_as_built)
        return NULL;
    APPEND(arena, flags, "-fdata-sections");
    for (const char *const *flag = separating_flags(one->unit); *flag; flag++)
        APPEND(arena, flags, *flag);
    return NULL;
}

static void place_job(const workspace *space, const compilation *unit, size_t number,
                      job *compiler) {
    hp_arena *arena = space->run->arena;
    const char *within = workspace_relative(space, unit->directory);
    bool exists =
        file_exists(*within == '/' ? within : hp_format(arena, "%s/%s", space->stage, within));
    compiler->view = space->has_view ? &space->view : NULL;
    compiler->directory = exists ? unit->directory : space->run->scratch;
    compiler->log = hp_format(arena, "%s/%zu.log", space->run->scratch, number);
}

static hp_error *renumber(const changes *all, recompilations *list) {
    hp_arena *arena = all->space->run->arena;
    jobs compilers = {0};
    HP_EACH (one, list) {
        job compiler;
        if (!one->fallback)
            continue;
        HP_TRY(compilation_preprocess(arena, one->unit, one->text, &compiler));
        place_job(all->space, one->unit, compilers.count, &compiler);
        HP_PUSH(arena, &compilers, compiler);
    }
    HP_TRY(jobs_run(compilers.items, compilers.count));
    const job *compiler = compilers.items;
    HP_EACH (one, list) {
        HP_SCRATCH(scratch);
        hp_buffer numbered = {0};
        hp_buffer plain = {0};
        if (!one->fallback || !compiler)
            continue;
        HP_TRY(file_read(&scratch, one->fallback, &plain));
        if (compiler++->code || !hp_succeeded(file_read(&scratch, one->text, &numbered)) ||
            !hp_differ_in_numbers_only((const char *)plain.bytes, (const char *)numbered.bytes)) {
            one->text = one->fallback;
            one->fallback = NULL;
        }
    }
    return NULL;
}

static hp_error *preprocess_probe(const workspace *space, const recompilation *one, hp_arena *arena,
                                  hp_source *probe) {
    const char *path = scratch_path(space->run, "probe.i");
    job compiler;
    HP_TRY(compilation_preprocess(arena, one->unit, path, &compiler));
    APPEND(arena, &compiler.arguments, "-D__COUNTER__=" HP_COUNTER_PROBE,
           "-D__LINE__=" HP_LINE_PROBE);
    place_job(space, one->unit, 0, &compiler);
    HP_TRY(job_run(&compiler));
    if (!compiler.code)
        return hp_source_read(arena, path, probe);
    return strings_add_once(space->run->arena, &space->run->summary.warnings,
                            hp_format(space->run->arena,
                                      "%s does not preprocess with a fixed __COUNTER__ and "
                                      "__LINE__, so names that are made from them are not checked",
                                      one->result->source));
}

static hp_error *replace_text(hp_arena *arena, recompilation *one, const hp_buffer *text) {
    one->text = hp_format(arena, "%s.edited.i", one->text);
    return file_write(one->text, text->bytes, text->size);
}

static hp_error *keep_counted_names(const changes *all, const hp_diff *diff, recompilation *one) {
    HP_SCRATCH(scratch);
    hp_counted_unit unit = {&diff->edits, .has_old_line_numbers = one->fallback != NULL};
    hp_buffer renamed = {.arena = &scratch};
    if (!one->predecessor->text_path || one->result->is_unchanged)
        return NULL;
    HP_TRY(preprocess_probe(all->space, one, &scratch, &unit.probe));
    if (!unit.probe.text || !strstr(unit.probe.text, HP_PROBE_STEM))
        return NULL;
    HP_TRY(hp_source_read(&scratch, one->predecessor->text_path, &unit.old));
    HP_TRY(hp_source_read(&scratch, one->text, &unit.new));
    HP_TRY(hp_check_counted_values(&unit));
    HP_TRY(hp_keep_counted_names(&unit, &renamed));
    return renamed.size ? replace_text(diff->arena, one, &renamed) : NULL;
}

/* The compiler keeps the stores to a static that is marked as used, though nothing reads it. */
static hp_error *mark_as_used(const hp_diff *diff, recompilation *one, hp_variable_name variable) {
    static const char attribute[] = " __attribute__((used)) ";
    HP_SCRATCH(scratch);
    hp_source source;
    hp_buffer marked = {.arena = &scratch};
    HP_TRY(hp_source_read(&scratch, one->text, &source));
    size_t declaration = hp_find_static(&source, variable);
    if (!declaration)
        return NULL;
    size_t offset = hp_attribute_offset(&source, declaration);
    hp_put(&marked, source.text, offset);
    hp_put(&marked, attribute, strlen(attribute));
    hp_put(&marked, source.text + offset, strlen(source.text + offset));
    HP_TRY(hp_arena_check(&scratch));
    return replace_text(diff->arena, one, &marked);
}

/* Edits the new text so that it keeps the names and the statics of the old. */
static hp_error *adapt_text(const changes *all, const hp_diff *diff, recompilation *one) {
    if (!one->predecessor)
        return NULL;
    HP_TRY(keep_counted_names(all, diff, one));
    HP_EACH (kept, &diff->needs.kept_statics)
        if (strcmp(kept->unit, one->result->source) == 0)
            HP_TRY(mark_as_used(diff, one, kept->variable));
    return NULL;
}

static hp_error *name_object(const workspace *space, recompilation *one) {
    HP_SCRATCH(scratch);
    hp_buffer text = {0};
    hp_strings flags = {0};
    SHA2_CTX hash;
    HP_TRY(add_flags(&scratch, one, &flags));
    HP_TRY(file_read(&scratch, one->text, &text));
    SHA256Init(&hash);
    hash_text(&hash, one->unit->key);
    HP_EACH (flag, &flags)
        hash_text(&hash, *flag);
    SHA256Update(&hash, text.bytes, text.size);
    one->object = hp_format(space->run->arena, "%s/%s.sections.o", space->cache,
                            hash_finish(&scratch, &hash));
    return NULL;
}

/* Drops CMake's -Xclang -include of a precompiled header, which the preprocessed text contains. */
static void drop_forced_headers(hp_strings *arguments) {
    size_t kept = 0;
    for (size_t i = 0; i < arguments->count; i++) {
        if (i + 3 < arguments->count && strcmp(arguments->items[i], "-Xclang") == 0 &&
            has_prefix(arguments->items[i + 1], "-include"))
            i += 3;
        else
            arguments->items[kept++] = arguments->items[i];
    }
    arguments->count = kept;
}

static hp_error *make_job(const workspace *space, recompilation *one, size_t number,
                          job *compiler) {
    hp_arena *arena = space->run->arena;
    bool is_clang = compilation_is_by_clang(one->unit);
    HP_TRY(compilation_job(arena, one->unit, compiler));
    drop_forced_headers(&compiler->arguments);
    HP_TRY(add_flags(arena, one, &compiler->arguments));
    /* -Wa,-L keeps the labels of literals, which gcc -O0 puts in one section. */
    APPEND(arena, &compiler->arguments, is_clang ? "-Qunused-arguments" : "-Wa,-L",
           is_clang ? "-fstandalone-debug" : "-femit-class-debug-always", "-c", "-x",
           strstr(one->unit->language, "++") ? "c++-cpp-output" : "cpp-output", one->text, "-o",
           hp_format(arena, "%s/%zu.o", space->run->scratch, number));
    place_job(space, one->unit, number, compiler);
    compiler->context = one;
    return NULL;
}

/* Sets `must_repeat` if a text does not compile under its old line numbers, as when a macro makes
 * names from them. It is then compiled under its true ones, which only costs a larger patch. */
static hp_error *compile(const changes *all, const hp_diff *diff, recompilations *list,
                         bool *must_repeat) {
    hp_arena *arena = all->space->run->arena;
    jobs compilers = {0};
    HP_EACH (one, list) {
        job compiler;
        HP_TRY(name_object(all->space, one));
        if (file_exists(one->object))
            continue;
        HP_TRY(make_job(all->space, one, compilers.count, &compiler));
        HP_PUSH(arena, &compilers, compiler);
    }
    HP_TRY(jobs_run(compilers.items, compilers.count));
    *must_repeat = false;
    HP_EACH (compiler, &compilers) {
        recompilation *one = compiler->context;
        if (compiler->code && one->fallback) {
            one->text = one->fallback;
            one->fallback = NULL;
            *must_repeat = true;
            HP_TRY(adapt_text(all, diff, one));
            continue;
        }
        HP_TRY(job_check(compiler, hp_format(arena, "compiling %s again", one->result->source)));
        HP_TRY(file_copy(compiler->arguments.items[compiler->arguments.count - 1], one->object));
    }
    return NULL;
}

static hp_error *read_result(hp_arena *arena, const recompilation *one) {
    hp_buffer bytes = {0};
    HP_TRY(file_read(arena, one->object, &bytes));
    HP_TRY(hp_unit_read(arena, bytes.bytes, bytes.size, one->result));
    if (one->result->unread_relocations)
        return hp_refuse("the relocations in %s are not in RELA form; CREL is not supported, so "
                         "build without -Wa,--crel",
                         one->result->unread_relocations);
    one->result->text_path = one->text;
    one->result->has_old_line_numbers = one->fallback != NULL;
    bool is_empty = true;
    HP_EACH (section, &one->result->sections)
        is_empty &= !(section->header.sh_flags & SHF_ALLOC) ||
                    section->header.sh_type == SHT_NOTE || !section->header.sh_size;
    hp_strings unlocated = {0};
    HP_EACH (symbol, &one->result->symbols)
        if (symbol->type == STT_TLS && symbol->size && !hp_dwarf_locates_thread_locals())
            APPEND(arena, &unlocated, symbol->name);
    return is_empty || one->is_as_built
               ? NULL
               : hp_read_declarations(arena, bytes.bytes, bytes.size, &unlocated,
                                      &one->result->declarations);
}

static hp_error *list_pair(const changes *all, const changed_unit *unit, hp_diff *diff,
                           recompilations *list) {
    hp_arena *arena = diff->arena;
    hp_unit_pair *pair = NULL;
    HP_NEW(arena, pair, 1);
    HP_PUSH(arena, &diff->pairs, pair);
    pair->before.source = pair->after.source = unit->name;
    if (unit->before) {
        pair->before.mark = unit_mark(arena, unit->before);
        pair->before.text_path =
            hp_format(arena, "%s/%s.i", all->before.directory, unit->before->key);
        HP_PUSH(arena, list,
                (recompilation){unit->before, pair->before.text_path, .result = &pair->before});
    }
    if (unit->before && *separating_flags(unit->before)) {
        HP_NEW(arena, pair->before.as_built, 1);
        pair->before.as_built->source = unit->name;
        HP_PUSH(arena, list,
                (recompilation){unit->before, pair->before.text_path,
                                .result = pair->before.as_built, .is_as_built = true});
    }
    if (unit->after) {
        const char *stem = hp_format(arena, "%s/%s", all->after.directory, unit->after->key);
        pair->after.is_unchanged = records_link_unit(&all->before, unit->after);
        recompilation one = {unit->after, hp_format(arena, "%s.i", stem), .result = &pair->after,
                             .predecessor = &pair->before};
        if (!strings_have(&diff->needs.true_lines, unit->name)) {
            one.fallback = one.text;
            one.text = hp_format(arena, "%s.numbered.i", stem);
        }
        HP_PUSH(arena, list, one);
    }
    return NULL;
}

static hp_error *recompile_batch(const changes *all, hp_diff *diff) {
    recompilations list = {0};
    for (size_t i = 0; i < BATCH_SIZE && diff->pairs.count < all->units.count; i++)
        HP_TRY(list_pair(all, &all->units.items[diff->pairs.count], diff, &list));
    HP_TRY(renumber(all, &list));
    HP_EACH (one, &list)
        HP_TRY(adapt_text(all, diff, one));
    for (bool must_repeat = true; must_repeat;)
        HP_TRY(compile(all, diff, &list, &must_repeat));
    HP_EACH (one, &list) {
        hp_error *error = read_result(diff->arena, one);
        if (error)
            return hp_explain(error, "cannot compare %s", one->result->source);
    }
    return NULL;
}

hp_error *changes_recompile(const changes *all, hp_diff *diff) {
    while (diff->pairs.count < all->units.count) {
        size_t done = diff->pairs.count;
        if (done)
            report_progress(all->space->run, "  files compared: %zu", done);
        /* A changed struct alters most files, and the first few are enough to refuse it. */
        HP_TRY(hp_refuse_if_unsafe(diff));
        HP_TRY(recompile_batch(all, diff));
        for (size_t i = done; i < diff->pairs.count; i++)
            HP_TRY(hp_compare_layouts(diff, diff->pairs.items[i]));
    }
    return NULL;
}
