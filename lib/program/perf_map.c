/* /tmp/perf-PID.map: a line of START SIZE NAME for each piece of code, only ever appended. */
#include "process/credentials.h"
#include "program/generated.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MAX_MAP_SIZE (256 << 20)

static bool take_hex(char **cursor, uint64_t *value) {
    char *start = *cursor + strspn(*cursor, " \t");
    *value = strtoull(start, cursor, 16);
    return isxdigit((unsigned char)*start) && isblank((unsigned char)**cursor);
}

hp_error *hp_parse_perf_map(hp_arena *arena, char *text, hp_publications *all, size_t *bad_lines) {
    uint64_t number = 0;
    for (char *line = NULL; (line = strsep(&text, "\n"));) {
        uint64_t order = all->count;
        uint64_t start = 0;
        uint64_t size = 0;
        char *end = line + strlen(line);
        while (end > line && isspace((unsigned char)end[-1]))
            *--end = 0;
        number++;
        if (end == line || strstr(line, HP_PATCH_TAG))
            continue;
        if (take_hex(&line, &start) && take_hex(&line, &size))
            HP_PUSH(arena, all,
                    (hp_generated){hp_span(start, size), line + strspn(line, " \t"), .order = order,
                                   .identity = number});
        else if (text) /* the last line may be half written */
            ++*bad_lines;
    }
    return NULL;
}

bool hp_names_only_patches(const char *text) {
    for (size_t length = 0; *text; text += length + (text[length] != 0)) {
        length = strcspn(text, "\n");
        if (!memmem(text, length, HP_PATCH_TAG, strlen(HP_PATCH_TAG)))
            return false;
    }
    return true;
}

/* Such a file may be left from an earlier process with this ID, and is then not worth a note. */
static bool begins_with_a_patch(int fd) {
    char line[1024] = "";
    if (pread(fd, line, sizeof line - 1, 0) <= 0)
        return false;
    line[strcspn(line, "\n")] = 0;
    return strstr(line, HP_PATCH_TAG);
}

/* When the process started, in seconds since 1970. It errs on the early side. */
static time_t start_time(const hp_process *process) {
    const int start_time_field = 22;
    HP_SCRATCH(scratch);
    struct timespec uptime;
    char *text = NULL;
    if (!hp_succeeded(hp_read_text(&scratch, process->directory, "stat", &text, NULL)))
        return 0;
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    time_t ticks = (time_t)hp_stat_field(text, start_time_field);
    return time(NULL) - uptime.tv_sec + ticks / sysconf(_SC_CLK_TCK) - 2;
}

hp_error *hp_read_perf_map(hp_program *program, hp_arena *arena, hp_publications *all) {
    HP_SCRATCH(scratch);
    const hp_process *process = program->process;
    hp_credentials identity;
    struct stat file;
    char *text = NULL;
    size_t bad_lines = 0;
    HP_TRY(hp_credentials_of(process, &identity));
    const char *path = hp_format(&scratch, "/tmp/perf-%d.map", identity.own_pid);
    int fd = hp_open_in_root(process, path);
    if (fd < 0)
        return NULL;
    HP_TRY(hp_defer_close(&scratch, fd));
    /* Any user can create this file, and it decides where we write, so its owner matters. */
    bool is_foreign = fstat(fd, &file) != 0 || (file.st_uid != identity.user && file.st_uid != 0);
    if (is_foreign || file.st_mtime < start_time(process))
        return begins_with_a_patch(fd) ? NULL
                                       : hp_refuse(is_foreign ? "%s belongs to another user"
                                                              : "%s is older than the process",
                                                   path);
    if (file.st_size > MAX_MAP_SIZE)
        return hp_refuse("%s is larger than %d MiB", path, MAX_MAP_SIZE >> 20);
    HP_NEW(arena, text, (size_t)file.st_size + 1);
    if (read(fd, text, (size_t)file.st_size) < 0)
        return hp_fail_errno("cannot read %s", path);
    HP_TRY(hp_parse_perf_map(arena, text, all, &bad_lines));
    if (bad_lines)
        hp_notice(program, "%zu lines of %s are not START SIZE NAME, and were passed over",
                  bad_lines, path);
    return NULL;
}
