#include "commit/profilers.h"

#include "base/debug.h"
#include "process/credentials.h"
#include "program/generated.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_OWN_MAP_SIZE (16 << 20)

typedef struct {
    hp_buffer text;
    const char *name;
    int directory, fd;
} perf_map;

/* A name ends at a control character, which perf would pass to the terminal. */
static int plain_length(const char *name) {
    int length = 0;
    while ((unsigned char)name[length] >= ' ' && name[length] != '\177')
        length++;
    return length;
}

static void add_line(perf_map *map, const hp_record *record, hp_range range, const char *symbol) {
    hp_arena *arena = map->text.arena;
    const char *plain = hp_demangle(arena, symbol, HP_NAME_ONLY);
    const char *name = plain ? plain : symbol;
    const char *patch = record->header.name.text;
    const char *line =
        hp_format(arena, "%" PRIx64 " %" PRIx64 " %.*s" HP_PATCH_TAG "%.*s]\n", range.start,
                  hp_size(range), plain_length(name), name, plain_length(patch), patch);
    if (hp_size(range))
        hp_put(&map->text, line, strlen(line));
}

/* Reverted patches stay in it, for a profile that was recorded while they were applied. */
static void list_functions(const hp_records *records, perf_map *map) {
    HP_EACH (record, records) {
        HP_EACH (function, &(*record)->functions)
            add_line(map, *record, function->range, function->name);
        if ((*record)->functions.count)
            add_line(map, *record, (*record)->header.pads, "hotpatch_pads");
    }
}

/* The directory is the target's, so this runs as its user. The file shows where its code lies. */
static hp_error *open_map(void *context) {
    perf_map *map = context;
    map->fd = openat(map->directory, map->name,
                     O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    return map->fd < 0 ? hp_fail_errno("cannot write its /tmp/%s", map->name) : NULL;
}

/* A runtime writes its own map at an offset that it keeps, so nothing can be added to that. */
static hp_error *rewrite(hp_arena *arena, const perf_map *map, uid_t user) {
    struct stat file;
    char *old = NULL;
    if (fstat(map->fd, &file) != 0 || !S_ISREG(file.st_mode) || file.st_nlink != 1 ||
        file.st_uid != user || file.st_size > MAX_OWN_MAP_SIZE)
        return hp_refuse("its /tmp/%s is not ours to write", map->name);
    HP_NEW(arena, old, (size_t)file.st_size + 1);
    if (pread(map->fd, old, (size_t)file.st_size, 0) != file.st_size ||
        strlen(old) != (size_t)file.st_size || !hp_names_only_patches(old))
        return hp_refuse("its /tmp/%s belongs to a JIT compiler", map->name);
    if (strlen(old) == map->text.size && memcmp(old, map->text.bytes, map->text.size) == 0)
        return NULL;
    errno = ENOSPC; /* for a short write */
    if (ftruncate(map->fd, 0) == 0 &&
        pwrite(map->fd, map->text.bytes, map->text.size, 0) == (ssize_t)map->text.size)
        return NULL;
    return hp_fail_errno("cannot write its /tmp/%s", map->name);
}

static hp_error *write_map(hp_session *session) {
    HP_SCRATCH(scratch);
    perf_map map = {.text.arena = &scratch, .fd = -1};
    hp_credentials credentials;
    list_functions(&session->records, &map);
    HP_TRY(hp_arena_check(&scratch));
    if (!map.text.size)
        return NULL;
    HP_TRY(hp_credentials_of(&session->process, &credentials));
    map.name = hp_format(&scratch, "perf-%d.map", credentials.own_pid);
    map.directory = hp_open_directory_in_root(&session->process, "/tmp");
    if (map.directory < 0)
        return hp_refuse("it has no /tmp");
    HP_TRY(hp_defer_close(&scratch, map.directory));
    /* An empty file that is there already may be a runtime's, which has yet to flush it. */
    struct stat file;
    if (fstatat(map.directory, map.name, &file, AT_SYMLINK_NOFOLLOW) == 0 && !file.st_size)
        return hp_refuse("its /tmp/%s belongs to a JIT compiler", map.name);
    hp_error *error = hp_as_target(&credentials, open_map, &map);
    if (map.fd >= 0)
        error = hp_first_error(error, hp_defer_close(&scratch, map.fd));
    return error ? error : rewrite(&scratch, &map, credentials.user);
}

void hp_announce_to_profilers(hp_session *session) {
    hp_error *error =
        session->options.writes_perf_map && !session->options.dry_run ? write_map(session) : NULL;
    if (error)
        hp_debug("perf will not know the names of patches: %s", error->message);
    hotpatch_error_free(error);
}
