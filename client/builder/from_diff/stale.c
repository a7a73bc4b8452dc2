/* Refuses a diff that affects a prebuilt object, which the build links without compiling it. Such
 * an object has its own file symbol in place of our mark. */
#include "client/builder/from_diff/changes.h"

#include "client/builder/support/files.h"

#include <string.h>

/* Whether the file includes one of `names`. Directories are ignored, which errs towards yes. */
static hp_error *includes_any(const workspace *space, const char *file, const hp_strings *names,
                              bool *includes) {
    HP_SCRATCH(scratch);
    hp_buffer text = {0};
    *includes = false;
    HP_TRY(file_read(&scratch, hp_format(&scratch, "%s/%s", space->source, file), &text));
    for (const char *at = (const char *)text.bytes; !*includes && (at = strstr(at, "include"));
         at++) {
        const char *name = at + strlen("include");
        name += strspn(name, " \t");
        if (*name == '"' || *name == '<')
            *includes = hp_is_among(
                names,
                basename(hp_format(&scratch, "%.*s", (int)strcspn(name + 1, "\">\n"), name + 1)));
    }
    return NULL;
}

/* The names of the touched files, and of the headers that include them. */
static hp_error *find_reach(const changes *all, hp_strings *names) {
    hp_arena *arena = all->space->run->arena;
    HP_EACH (file, &all->touched)
        APPEND(arena, names, basename(*file));
    HP_SORT(names, hp_compare_texts);
    for (size_t known = 0; known < names->count;) {
        known = names->count;
        HP_EACH (file, &all->space->files) {
            bool includes = false;
            if (is_header(*file) && !hp_is_among(names, basename(*file)))
                HP_TRY(includes_any(all->space, *file, names, &includes));
            if (!includes)
                continue;
            APPEND(arena, names, basename(*file));
            HP_SORT(names, hp_compare_texts);
        }
    }
    return NULL;
}

/* The link-time optimiser names its outputs after their sources, and drops our marks. */
static bool is_optimised_at_link(const changes *all, const char *file) {
    HP_EACH (unit, &all->after.units)
        if (compilation_is_optimised_at_link(unit) &&
            strcmp(basename(unit->source), basename(file)) == 0)
            return true;
    return false;
}

hp_error *changes_check_stale_objects(const changes *all) {
    hp_strings reach = {0};
    HP_EACH (file, &all->space->files) {
        bool is_reached = hp_is_among(&all->touched, *file);
        if (!language_of(*file) || !hp_is_among(&all->after.rebuild.files, basename(*file)) ||
            is_optimised_at_link(all, *file))
            continue;
        if (!reach.count)
            HP_TRY(find_reach(all, &reach));
        if (!is_reached)
            HP_TRY(includes_any(all->space, *file, &reach, &is_reached));
        if (is_reached)
            return hp_refuse(
                "%s was linked from an object that the build did not compile, so the "
                "diff's effect on it would be missed; clean the tree, or put that into the command",
                *file);
    }
    return NULL;
}
