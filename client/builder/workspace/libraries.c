#include "client/builder/workspace/libraries.h"

#include "arch/toolchains.h"
#include "client/builder/support/files.h"
#include "client/builder/support/job.h"

#include <stdlib.h>
#include <string.h>

static hp_error *ask_dynamic_linker(const builder *run, library_list *list) {
    hp_arena *arena = run->arena;
    job lister = {.log = scratch_path(run, "log")};
    hp_buffer said = {0};
    APPEND(arena, &lister.arguments, "ldd", "--", run->target_path);
    HP_TRY(job_run(&lister));
    HP_TRY(file_read(arena, lister.log, &said));
    for (char *rest = NULL, *line = strtok_r((char *)said.bytes, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        const char *name = line + strspn(line, "\t ");
        const char *arrow = strstr(line, " => ");
        const char *end = strrchr(line, '(');
        const char *path = arrow ? arrow + 4 : name;
        HP_PUSH(arena, list,
                (needed_library){hp_format(arena, "%.*s", (int)strcspn(name, " "), name),
                                 end > path ? hp_format(arena, "%.*s", (int)(end - path - 1), path)
                                            : ""});
    }
    return NULL;
}

/* Any folder above the target may be the root of its system. The cross compiler's libraries come
 * last. */
static hp_error *list_folders(const builder *run, hp_strings *folders) {
    hp_arena *arena = run->arena;
    const char *triplet = hp_toolchain_of(HP_MACHINE)->triplet;
    const char *given = getenv("LD_LIBRARY_PATH");
    char *path = realpath(run->target_path, NULL);
    HP_TRY(hp_defer(arena, free, path));
    for (const char *at = given ? given : ""; *(at += strspn(at, ":")); at += strcspn(at, ":"))
        APPEND(arena, folders, hp_format(arena, "%.*s", (int)strcspn(at, ":"), at));
    for (char *slash = NULL; path && (slash = strrchr(path, '/'));) {
        *slash = 0;
        APPEND(arena, folders, hp_format(arena, "%s", path));
        for (int is_in_usr = 0; is_in_usr < 2; is_in_usr++) {
            const char *lib = hp_format(arena, "%s%s/lib", path, is_in_usr ? "/usr" : "");
            APPEND(arena, folders, hp_format(arena, "%s/%s", lib, triplet),
                   hp_format(arena, "%s64", lib), lib);
        }
    }
    APPEND(arena, folders, hp_format(arena, "/usr/%s/lib", triplet));
    return NULL;
}

static hp_error *add_needed(hp_arena *arena, const hp_image *image, library_list *list) {
    HP_EACH (name, &image->needed) {
        bool is_known = false;
        HP_EACH (other, list)
            is_known |= strcmp(other->name, *name) == 0;
        if (!is_known)
            HP_PUSH(arena, list, (needed_library){hp_format(arena, "%s", *name), ""});
    }
    return NULL;
}

/* The dynamic linker of another architecture cannot run here. */
static hp_error *search_folders(const builder *run, library_list *list) {
    hp_arena *arena = run->arena;
    hp_strings folders = {0};
    HP_TRY(list_folders(run, &folders));
    HP_TRY(add_needed(arena, run->target, list));
    for (size_t i = 0; i < list->count; i++) {
        HP_EACH (folder, &folders) {
            HP_SCRATCH(scratch);
            const char *path = hp_format(arena, "%s/%s", *folder, list->items[i].name);
            hp_image *image = NULL;
            if (!hp_succeeded(file_open_image(&scratch, path, &image)))
                continue;
            list->items[i].path = path;
            HP_TRY(add_needed(arena, image, list));
            break;
        }
    }
    return NULL;
}

hp_error *libraries_list(const builder *run, library_list *list) {
    return HP_PLANS_FOR_HOST ? ask_dynamic_linker(run, list) : search_folders(run, list);
}

/* A name that the patch takes from a library, and that the target does not; or NULL. */
static const char *new_import(const hp_diff *diff) {
    HP_EACH (atom, &diff->carried)
        HP_EACH (edge, &(*atom)->edges)
            if (!edge->symbol->is_weak && hp_rebuild_import(diff->after, edge->symbol->name) &&
                !hp_rebuild_import(diff->before, edge->symbol->name) && !hp_referent(diff, edge))
                return edge->symbol->name;
    return NULL;
}

hp_error *libraries_check_new(const builder *run, const hp_diff *diff) {
    const char *import = new_import(diff);
    HP_EACH (library, &diff->after->image->needed) {
        library_list loaded = {0};
        bool is_loaded = false;
        if (!import || strings_have(&diff->before->image->needed, *library))
            continue;
        HP_TRY(libraries_list(run, &loaded));
        HP_EACH (one, &loaded)
            is_loaded |= strcmp(one->name, *library) == 0;
        if (is_loaded)
            continue;
        const char *need = hp_format(run->arena,
                                     "with the diff, the target needs %s, which it does not load "
                                     "now, and has new imports such as %s",
                                     *library, import);
        /* The program that loads a library may have the other one too. */
        if (!diff->before->is_library)
            return hp_refuse("%s; a patch loads no library, so add that code to the diff", need);
        APPEND(run->arena, &diff->summary->warnings,
               hp_format(run->arena, "%s; only a process that has that library takes the patch",
                         need));
    }
    return NULL;
}
