#include "client/builder/workspace/records.h"

#include "client/builder/support/files.h"

#include <stdlib.h>
#include <string.h>

static hp_error *find_foreign(const workspace *space, build_records *records) {
    hp_arena *arena = space->run->arena;
    hp_strings files = {0};
    HP_TRY(directory_list(arena, space->stage, &files));
    HP_EACH (file, &files)
        if (has_suffix(*file, ".o") || has_suffix(*file, ".a"))
            HP_TRY(foreign_add(arena, hp_format(arena, "%s/%s", space->stage, *file), *file,
                               &records->foreign));
    /* An assembled object may have no file symbol for us to mark, so it counts as foreign. */
    HP_EACH (unit, &records->units)
        if (has_prefix(unit->language, "assembler"))
            HP_TRY(foreign_add(arena, hp_format(arena, "%s/%s.o", space->cache, unit->key),
                               unit_name(space, unit), &records->foreign));
    HP_SORT(&records->foreign, hp_compare_texts);
    return NULL;
}

hp_error *records_read(const workspace *space, const char *name, build_records *records) {
    hp_arena *arena = space->run->arena;
    hp_strings files = {0};
    *records = (build_records){.directory = workspace_records(space, name)};
    HP_TRY(directory_list(arena, records->directory, &files));
    HP_EACH (file, &files) {
        const char *path = hp_format(arena, "%s/%s", records->directory, *file);
        compilation unit;
        hp_strings link = {0};
        if (has_suffix(path, ".unit")) {
            HP_TRY(compilation_load(arena, path, &unit));
            HP_PUSH(arena, &records->units, unit);
        } else if (has_suffix(path, ".foreign")) {
            HP_TRY(foreign_load(arena, path, &records->foreign));
        } else if (has_suffix(path, ".link")) {
            HP_TRY(file_read_list(arena, path, &link));
            if (!link.count)
                return hp_fail(HOTPATCH_FAILED, "%s is damaged", path);
            linked_file linked = {workspace_relative(space, link.items[0]),
                                  hp_format(arena, "%.*self", (int)strlen(path) - 4, path),
                                  {link.items + 1, link.count - 1, 0}};
            HP_SORT(&linked.flags, hp_compare_texts);
            HP_PUSH(arena, &records->links, linked);
        }
    }
    HP_SORT(&records->links, hp_compare_texts);
    return find_foreign(space, records);
}

static uint64_t code_size(const hp_image *image) {
    return hp_size(hp_image_section(image, ".text"));
}

/* A file with another name than the target ranks after all with its name, whatever their sizes. */
#define OTHER_NAME (UINT64_C(1) << 40)

typedef struct {
    uint64_t distance;
    const linked_file *file;
    hp_image *image;
} candidate;

static int compare_candidates(const void *left, const void *right) {
    const candidate *a = left;
    const candidate *b = right;
    return a->distance != b->distance ? hp_compare(a->distance, b->distance)
                                      : strcmp(a->file->path, b->file->path);
}

/* Ranks the build's outputs. The target may have been renamed, so the name only decides which
 * mismatch is worth explaining. */
static uint64_t distance_from_target(const builder *run, const char *path, const hp_image *image) {
    const hp_image *target = run->target;
    bool is_namesake =
        strcmp(basename(path), basename(run->target_path)) == 0 ||
        strcmp(image->soname ? image->soname : basename(path), run->metadata.module) == 0;
    uint64_t gap =
        hp_max(code_size(image), code_size(target)) - hp_min(code_size(image), code_size(target));
    return gap + (is_namesake ? 0 : OTHER_NAME);
}

static hp_error *note_globals(const workspace *space, build_records *records) {
    HP_EACH (unit, &records->units) {
        HP_SCRATCH(scratch);
        hp_unit object = {.mark = unit_mark(&scratch, unit)};
        if (records_link_unit(records, unit))
            HP_TRY(unit_read_object(space, &scratch, unit, &object));
        hp_rebuild_note_globals(&records->rebuild, &object);
        HP_TRY(hp_rebuild_note_wanted(&records->rebuild, &object));
    }
    HP_SORT(&records->rebuild.wanted, hp_compare_texts);
    return NULL;
}

static hp_error *list_functions(const workspace *space, const build_records *records,
                                hp_strings *names) {
    hp_arena *arena = space->run->arena;
    HP_EACH (unit, &records->units) {
        HP_SCRATCH(scratch);
        hp_unit object = {0};
        if (records_link_unit(records, unit))
            HP_TRY(unit_read_object(space, &scratch, unit, &object));
        HP_EACH (symbol, &object.symbols)
            if (symbol->type == STT_FUNC && symbol->section)
                HP_PUSH(arena, names, hp_format(arena, "%s", symbol->name));
    }
    HP_SORT(names, hp_compare_texts);
    return NULL;
}

static hp_error *explain_mismatch(const workspace *space, hp_decoder *decoder, hp_image *nearest,
                                  build_records *records) {
    hp_strings compiled = {0};
    HP_TRY(hp_rebuild_read(nearest, &records->rebuild));
    HP_TRY(list_functions(space, records, &compiled));
    hp_error *symptom = hp_rebuild_check(&records->rebuild, decoder, space->run->target);
    return hp_first_error(
        hp_rebuild_explain(&records->rebuild, decoder, &compiled,
                           symptom ? symptom->message : "its code has another size"),
        symptom);
}

hp_error *records_find_target(const workspace *space, hp_decoder *decoder, build_records *records) {
    builder *run = space->run;
    HP_VECTOR(candidate) candidates = {0};
    HP_EACH (file, &records->links) {
        hp_image *image = NULL;
        if (hp_succeeded(file_open_image(run->arena, file->kept, &image)) &&
            hp_image_segment(image, PT_LOAD))
            HP_PUSH(run->arena, &candidates,
                    (candidate){distance_from_target(run, file->path, image), file, image});
    }
    if (!candidates.count)
        return hp_refuse(
            "the build command linked no program or library with gcc or clang. If the "
            "tree is built already, clean it, or put that into the command. A build tool that "
            "clears the environment must pass on LD_PRELOAD and HOTPATCH_BUILD_*");
    if (!code_size(run->target))
        return hp_refuse("%s has no section headers, so it cannot be compared with a rebuild",
                         run->target_path);
    HP_SORT(&candidates, compare_candidates);
    HP_EACH (one, &candidates) {
        records->path = one->file->path;
        records->link_flags = one->file->flags;
        if (code_size(one->image) == code_size(run->target) &&
            hp_succeeded(hp_rebuild_read(one->image, &records->rebuild)) &&
            hp_succeeded(hp_rebuild_check(&records->rebuild, decoder, run->target)))
            return note_globals(space, records);
    }
    return hp_explain(
        explain_mismatch(space, decoder, candidates.items[0].image, records),
        "the source and the build command do not reproduce %s\n%sThe nearest is %s",
        run->target_path,
        candidates.items[0].distance < OTHER_NAME ? "" : "The build links nothing of that name. ",
        candidates.items[0].file->path);
}

hp_error *records_follow_target(const workspace *space, const build_records *first,
                                build_records *records) {
    HP_EACH (file, &records->links) {
        hp_image *image = NULL;
        if (strcmp(file->path, first->path) != 0)
            continue;
        records->path = file->path;
        records->link_flags = file->flags;
        HP_TRY(file_open_image(space->run->arena, file->kept, &image));
        HP_TRY(hp_rebuild_read(image, &records->rebuild));
        return note_globals(space, records);
    }
    return hp_refuse("with the diff, the build no longer makes %s", first->path);
}

const compilation *records_unit(const build_records *records, const char *key) {
    return records->units.count ? bsearch(&key, records->units.items, records->units.count,
                                          sizeof(compilation), hp_compare_texts)
                                : NULL;
}

const char *unit_mark(hp_arena *arena, const compilation *unit) {
    return hp_format(arena, HP_MARK_PREFIX "%s", unit->key);
}

bool records_link_unit(const build_records *records, const compilation *unit) {
    HP_SCRATCH(scratch);
    return hp_is_among(&records->rebuild.files, unit_mark(&scratch, unit));
}

hp_error *unit_read_object(const workspace *space, hp_arena *arena, const compilation *unit,
                           hp_unit *object) {
    hp_buffer bytes = {0};
    HP_TRY(file_read(arena, hp_format(arena, "%s/%s.o", space->cache, unit->key), &bytes));
    return hp_unit_read(arena, bytes.bytes, bytes.size, object);
}

const char *unit_name(const workspace *space, const compilation *unit) {
    const char *directory = workspace_relative(space, unit->directory);
    if (*unit->source == '/')
        return workspace_relative(space, unit->source);
    const char *source = unit->source + (has_prefix(unit->source, "./") ? 2 : 0);
    int length = (int)strlen(directory);
    for (; length && has_prefix(source, "../"); source += 3)
        while (length && directory[--length] != '/') {
        }
    return length ? hp_format(space->run->arena, "%.*s/%s", length, directory, source) : source;
}
