#include "client/builder/series/edits.h"

#include "client/builder/support/files.h"
#include "client/builder/support/job.h"

#include <stdlib.h>
#include <string.h>

hp_error *edits_find_origins(const builder *run, const hp_buffer *old, const hp_buffer *new,
                             hp_addresses *origins) {
    const char *old_path = scratch_path(run, "old.txt");
    const char *new_path = scratch_path(run, "new.txt");
    job tool = {.log = scratch_path(run, "log")};
    hp_buffer list = {0};
    HP_TRY(file_write(old_path, old->bytes, old->size));
    HP_TRY(file_write(new_path, new->bytes, new->size));
    APPEND(run->arena, &tool.arguments, "diff", "--text", "--unchanged-line-format=%dn ",
           "--old-line-format=", "--new-line-format=0 ", "--", old_path, new_path);
    HP_TRY(job_run(&tool));
    if (tool.code > 1)
        return job_check(&tool, "running diff");
    HP_TRY(file_read(run->arena, tool.log, &list));
    for (char *at = (char *)list.bytes; *at && strchr(at, ' '); at = strchr(at, ' ') + 1)
        HP_PUSH(run->arena, origins, strtoul(at, NULL, 10));
    return NULL;
}

hp_error *edits_find_runs(const builder *run, const hp_buffer *old, const hp_buffer *new,
                          edit_runs *runs) {
    hp_arena *arena = run->arena;
    hp_addresses origins = {0};
    const char *old_at = (const char *)old->bytes;
    const char *new_at = (const char *)new->bytes;
    HP_TRY(edits_find_origins(run, old, new, &origins));
    /* Each round takes one run, which may be empty, and the unchanged line that follows it. */
    for (size_t next = 0, line = 1; next <= origins.count; next++, line++) {
        const char *old_start = old_at;
        const char *new_start = new_at;
        uint64_t first = line;
        for (; next < origins.count && !origins.items[next]; next++)
            new_at = hp_next_line(new_at);
        for (; *old_at && (next == origins.count || line < origins.items[next]); line++)
            old_at = hp_next_line(old_at);
        if (old_at > old_start || new_at > new_start)
            HP_PUSH(arena, runs,
                    (edit_run){first, line - first,
                               hp_format(arena, "%.*s", (int)(old_at - old_start), old_start),
                               hp_format(arena, "%.*s", (int)(new_at - new_start), new_start)});
        old_at = hp_next_line(old_at);
        new_at = hp_next_line(new_at);
    }
    return NULL;
}

uint64_t edits_original_line(const hp_addresses *origins, uint64_t line) {
    if (!origins)
        return line;
    for (line = hp_min(line, origins->count); line && !origins->items[line - 1];)
        line--;
    return line ? origins->items[line - 1] : 0;
}
