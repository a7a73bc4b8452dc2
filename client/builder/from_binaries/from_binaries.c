/* A patch from the old and the new build of a module, or a bundle from two packages. */
#include "client/builder/from_binaries/debug_files.h"
#include "client/builder/from_binaries/packages.h"
#include "client/builder/output/emit.h"
#include "client/builder/output/origin.h"
#include "client/builder/support/files.h"
#include "client/builder/support/job.h"

#include <string.h>

enum {
    MAX_LISTED_GROUPS = 12
};

typedef struct {
    builder run; /* a copy, with the module as its target */
    module_paths paths;
    hp_rebuild old, new;
    hp_update update;
    bool differs, has_code;
} module;

typedef HP_VECTOR(module *) modules;

/* Packages are rebuilt whole, and most of their modules come out as they were. */
static bool have_same_contents(const hp_rebuild *old, const hp_rebuild *new) {
    const hp_image *a = old->image;
    const hp_image *b = new->image;
    bool same = a->segments.count == b->segments.count &&
                memcmp(&a->build_id_at, &b->build_id_at, sizeof a->build_id_at) == 0;
    for (size_t i = 0; same && i < a->segments.count; i++) {
        const Elf64_Phdr *segment = &a->segments.items[i];
        size_t sizes[2] = {0};
        const uint8_t *first = hp_image_bytes(a, segment->p_vaddr, &sizes[0]);
        const uint8_t *second = hp_image_bytes(b, segment->p_vaddr, &sizes[1]);
        same = memcmp(segment, &b->segments.items[i], sizeof *segment) == 0 && sizes[0] == sizes[1];
        /* The file's header says where its sections are listed, which no process sees. */
        for (size_t at = segment->p_offset ? 0 : sizeof(Elf64_Ehdr);
             same && segment->p_type == PT_LOAD && first && second && at < sizes[0]; at++)
            same = first[at] == second[at] || hp_contains(a->build_id_at, segment->p_vaddr + at);
    }
    return same;
}

static hp_error *read_files(module *one, hp_image *image) {
    const hp_image *target = one->run.target;
    if (!hp_image_segment(image, PT_LOAD))
        return hp_refuse("%s is not an executable or a shared library", one->paths.new_label);
    HP_TRY(hp_rebuild_read(one->run.target, &one->old));
    HP_TRY(hp_rebuild_read(image, &one->new));
    one->old.wanted = one->old.undefined;
    one->new.wanted = one->new.undefined;
    if (target->soname && image->soname && strcmp(target->soname, image->soname) != 0)
        return hp_refuse("%s is %s, and %s is %s: another library, or another interface of it",
                         one->paths.old_label, target->soname, one->paths.new_label, image->soname);
    one->differs = !have_same_contents(&one->old, &one->new);
    return NULL;
}

static hp_error *add_module(builder *run, module_paths paths, modules *all) {
    module *one = NULL;
    hp_image *new = NULL;
    HP_NEW(run->arena, one, 1);
    *one = (module){*run, .paths = paths};
    one->run.target_path = paths.old;
    one->run.summary = (hp_summary){0};
    HP_TRY(builder_open_target(&one->run));
    HP_EACH (other, all)
        if (strcmp((*other)->run.target->build_id, one->run.target->build_id) == 0)
            return NULL;
    HP_TRY(file_open_image(run->arena, paths.new, &new));
    HP_TRY(read_files(one, new));
    HP_PUSH(run->arena, all, one);
    return NULL;
}

static hp_error *list_modules(builder *run, debug_sources *debug, modules *all) {
    const char *old = run->target_path;
    const char *new = run->new_path;
    module_list paths = {0};
    if (!is_package(old) && !is_package(new))
        return add_module(run, (module_paths){old, new, old, new}, all);
    if (is_package(old) != is_package(new) && file_exists(old) && file_exists(new))
        return hp_fail(BAD_USAGE,
                       "%s is a package and %s is not; give two packages, or two linked files",
                       is_package(old) ? old : new, is_package(old) ? new : old);
    HP_TRY(package_unpack(run, old, &old));
    HP_TRY(package_unpack(run, new, &new));
    HP_TRY(debug_sources_add_root(debug, old));
    HP_TRY(debug_sources_add_root(debug, new));
    HP_TRY(packages_pair_modules(run, old, new, &paths));
    HP_EACH (pair, &paths)
        HP_TRY(add_module(run, *pair, all));
    return NULL;
}

static bool exports(const hp_rebuild *file, const char *name) {
    const hp_symbol *symbol = hp_rebuild_find(file, NULL, name);
    return symbol && symbol->is_exported;
}

/* What the package's other modules take from this one, and what they will newly need of it. */
static hp_error *list_shared_names(const modules *all, module *one) {
    hp_diff *diff = &one->update.diff;
    HP_EACH (other, all) {
        HP_EACH (name, &(*other)->old.undefined)
            if (exports(&one->old, *name))
                APPEND(one->run.arena, &diff->interface, *name);
        HP_EACH (name, &(*other)->new.undefined)
            if (exports(&one->new, *name) && !exports(&one->old, *name))
                HP_TRY(strings_add_once(one->run.arena, &diff->exports, *name));
    }
    HP_SORT(&diff->interface, hp_compare_texts);
    HP_SORT(&diff->exports, hp_compare_texts);
    return NULL;
}

/* A stripped file has left the compiler's name in its debug file. */
static hp_error *note_origin(module *one, const hp_binary *new) {
    hp_patch_metadata *metadata = &one->run.metadata;
    APPEND(one->run.arena, &metadata->origin.sources,
           hp_format(one->run.arena, "the update of %s to build %s", metadata->module,
                     *one->new.image->build_id ? one->new.image->build_id : "unknown"));
    return origin_add_compilers(new->debug, &metadata->origin);
}

static hp_error *compare(debug_sources *debug, const modules *all, module *one) {
    hp_binary old = {one->paths.old_label, .file = &one->old};
    hp_binary new = {one->paths.new_label, .file = &one->new};
    one->update = (hp_update){
        one->run.arena, .diff = {.keep_data = one->run.keep_data, .summary = &one->run.summary}};
    HP_TRY(debug_sources_complete(debug, one->paths.old, &old));
    HP_TRY(debug_sources_complete(debug, one->paths.new, &new));
    HP_TRY(note_origin(one, &new));
    report_progress(&one->run, "Comparing the two builds of %s", one->run.metadata.module);
    HP_TRY(list_shared_names(all, one));
    hp_rebuild_is_target(&one->old);
    return hp_compare_binaries(&one->update, old, new);
}

static hp_error *add_verdict(builder *run, module *one, bool names_module, fix_verdict verdict) {
    if (names_module)
        verdict.name = hp_format(run->arena, "%s: %s", one->run.metadata.module, verdict.name);
    HP_PUSH(run->arena, &run->verdicts, verdict);
    one->has_code |= verdict.kind == VERDICT_IN;
    return NULL;
}

/* A module of a package that cannot be compared is one more change that is refused. */
static hp_error *judge(builder *run, debug_sources *debug, const modules *all, module *one) {
    bool is_one_of_several = all->count > 1;
    hp_error *error = compare(debug, all, one);
    if (error && is_one_of_several && error->code == HOTPATCH_REFUSED) {
        const char *why = hp_format(run->arena, "%s", error->message);
        hp_ignore(error);
        return add_verdict(run, one, true,
                           (fix_verdict){"all changes", VERDICT_REFUSED, .why = why});
    }
    HP_TRY(error);
    size_t earlier = run->verdicts.count;
    HP_EACH (group, &one->update.groups)
        if (group->refusals || group->has_code)
            HP_TRY(add_verdict(run, one, is_one_of_several,
                               (fix_verdict){group->name,
                                             group->refusals ? VERDICT_REFUSED : VERDICT_IN,
                                             .why = group->refusals}));
    if (run->verdicts.count > earlier || !one->update.diff.hooks.count)
        return NULL;
    return add_verdict(run, one, is_one_of_several, (fix_verdict){"its hooks", .kind = VERDICT_IN});
}

static hp_error *check_verdicts(builder *run, hp_strings *open) {
    const char *reasons = "";
    HP_EACH (verdict, &run->verdicts) {
        if (verdict->kind != VERDICT_REFUSED)
            continue;
        if (open->count <= MAX_LISTED_GROUPS)
            reasons = hp_format(run->arena, "%s%s\n", reasons,
                                open->count < MAX_LISTED_GROUPS ? verdict->why : "...");
        APPEND(run->arena, open, verdict->name);
    }
    size_t safe = run->verdicts.count - open->count;
    if (!run->verdicts.count)
        return hp_refuse("%s changes no code of %s: every function is the same, or differs only in "
                         "line numbers or a version",
                         run->new_path, run->target_path);
    if (!open->count || (safe && run->is_partial))
        return NULL;
    return hp_refuse("the update is not safe for a running process:\n%s%s", reasons,
                     safe ? hp_format(run->arena,
                                      "Restart the process. Until then, --partial takes what is "
                                      "safe: %zu of %zu groups of changes.",
                                      safe, run->verdicts.count)
                          : "Restart the process.");
}

static hp_error *pass_on_warnings(builder *run, const module *one) {
    HP_EACH (warning, &one->run.summary.warnings)
        HP_TRY(strings_add_once(run->arena, &run->summary.warnings, *warning));
    return NULL;
}

static hp_error *emit(builder *run, module *one, const hp_strings *open) {
    one->run.metadata.open_fixes = *open;
    if (one->has_code)
        HP_TRY(hp_choose_safe_groups(&one->update));
    HP_TRY(hp_mark_update(&one->update, &one->run.metadata.marks));
    HP_TRY(hp_emit_patch(&one->update.diff, &one->run.metadata, &one->run.patch));
    HP_TRY(pass_on_warnings(run, one));
    HP_PUSH(run->arena, &run->modules, one->run);
    return NULL;
}

hp_error *build_from_binaries(builder *run) {
    debug_sources debug;
    modules all = {0};
    hp_strings open = {0};
    jobs_catch_signals();
    HP_TRY(debug_sources_open(run, &debug));
    HP_TRY(list_modules(run, &debug, &all));
    HP_EACH (one, &all)
        if ((*one)->differs && !jobs_interruption())
            HP_TRY(judge(run, &debug, &all, *one));
    if (jobs_interruption())
        return hp_fail(HOTPATCH_FAILED, "interrupted");
    HP_TRY(check_verdicts(run, &open));
    HP_EACH (one, &all)
        HP_TRY((*one)->has_code ? emit(run, *one, &open) : pass_on_warnings(run, *one));
    return NULL;
}

hp_error *build_from_open_files(builder *run, debug_sources *debug, hp_image *new) {
    module *one = NULL;
    hp_strings open = {0};
    HP_NEW(run->arena, one, 1);
    *one = (module){*run, .paths = {"", "", run->target_path, run->new_path}};
    HP_TRY(read_files(one, new));
    if (one->differs)
        HP_TRY(judge(run, debug, &(modules){&one, 1, 0}, one));
    if (run->verdicts.count) {
        HP_TRY(check_verdicts(run, &open));
    } else {
        hp_rebuild_is_target(&one->old);
        one->update =
            (hp_update){run->arena, .diff = {run->arena, .before = &one->old, .after = &one->new,
                                             .summary = &one->run.summary}};
    }
    HP_TRY(emit(run, one, &open));
    run->patch = one->run.patch;
    return NULL;
}
