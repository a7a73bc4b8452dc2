#include "client/builder/workspace/libraries.h"

#include "client/builder/support/files.h"
#include "client/builder/support/job.h"

#include <string.h>

hp_error *libraries_list(const builder *run, hp_buffer *list) {
    job lister = {.log = scratch_path(run, "log")};
    APPEND(run->arena, &lister.arguments, "ldd", "--", run->target_path);
    HP_TRY(job_run(&lister));
    return file_read(run->arena, lister.log, list);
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
        hp_buffer loaded = {0};
        if (!import || strings_have(&diff->before->image->needed, *library))
            continue;
        HP_TRY(libraries_list(run, &loaded));
        if (strstr((const char *)loaded.bytes, hp_format(run->arena, "\t%s ", *library)))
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
