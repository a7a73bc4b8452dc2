/* The files are read here, since dpkg-query cannot be pointed safely at a container's tree. */
#include "daemon/upgrade/dpkg.h"

#include "proto/text.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    FIELD_SIZE = 128,
    STAT_START_TIME = 22,
    ZONE_STEP = 900 /* in seconds; every time zone is a multiple */
};

typedef struct {
    char name[FIELD_SIZE], architecture[FIELD_SIZE], version[FIELD_SIZE];
} package;

static FILE *open_text(const survey *found, const replaced_module *module, const char *path) {
    int fd = survey_open_near(found, module, path);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (fd >= 0 && !file)
        close(fd);
    return file;
}

/* /lib and /usr/lib are one place, which a package may list by either name. */
static const char *without_usr(const char *path) {
    return strncmp(path, "/usr/", strlen("/usr/")) == 0 ? path + strlen("/usr") : path;
}

static bool has_module(const survey *found, const replaced_module *module, const package *one) {
    char line[PATH_MAX];
    const char *wanted = without_usr(module->new_path + strlen(module->root));
    bool is_listed = false;
    snprintf(line, sizeof line, "/var/lib/dpkg/info/%s:%s.list", one->name, one->architecture);
    FILE *list = open_text(found, module, line);
    snprintf(line, sizeof line, "/var/lib/dpkg/info/%s.list", one->name);
    list = list ? list : open_text(found, module, line);
    while (list && !is_listed && fgets(line, sizeof line, list)) {
        line[strcspn(line, "\n")] = 0;
        is_listed = strcmp(without_usr(line), wanted) == 0;
    }
    if (list)
        fclose(list);
    return is_listed;
}

static json_t *find_package(const survey *found, const replaced_module *module) {
    FILE *status = open_text(found, module, "/var/lib/dpkg/status");
    package one = {0};
    bool is_found = false;
    for (char line[PATH_MAX]; status && !is_found && fgets(line, sizeof line, status);) {
        (void)sscanf(line, "Package: %127s", one.name);
        (void)sscanf(line, "Architecture: %127s", one.architecture);
        is_found =
            sscanf(line, "Version: %127s", one.version) == 1 && has_module(found, module, &one);
    }
    if (status)
        fclose(status);
    return is_found ? json_pack("{s:o,s:o}", "package", proto_string(one.name), "newVersion",
                                proto_string(one.version))
                    : json_object();
}

/* Each is [when it was replaced, version]. The log has local times of a zone that only the time of
 * its last change tells. */
static void add_old_versions(FILE *log, const char *name, json_t *versions) {
    size_t first = json_array_size(versions);
    time_t when = 0;
    struct stat file;
    for (char line[PATH_MAX]; fgets(line, sizeof line, log);) {
        struct tm local = {0};
        package one;
        const char *rest = strptime(line, "%Y-%m-%d %H:%M:%S", &local);
        when = rest ? timegm(&local) : when;
        if (rest && sscanf(rest, " upgrade %127[^:]:%*s %127s", one.name, one.version) == 2 &&
            strcmp(one.name, name) == 0)
            json_array_append_new(versions,
                                  json_pack("[I,o]", (json_int_t)when, proto_string(one.version)));
    }
    time_t ahead = fstat(fileno(log), &file) == 0 ? when - file.st_mtime : 0;
    ahead = (ahead + (ahead < 0 ? -ZONE_STEP : ZONE_STEP) / 2) / ZONE_STEP * ZONE_STEP;
    for (size_t i = first; i < json_array_size(versions); i++) {
        json_t *time = json_array_get(json_array_get(versions, i), 0);
        json_integer_set(time, json_integer_value(time) - ahead);
    }
}

static json_t *read_history(const survey *found, const replaced_module *module) {
    static const char *const logs[] = {"/var/log/dpkg.log.1", "/var/log/dpkg.log"};
    json_t *fields = find_package(found, module);
    json_t *versions = json_array();
    for (size_t i = 0; call_string(fields, "package") && i < HP_COUNT(logs); i++) {
        FILE *log = open_text(found, module, logs[i]);
        if (!log)
            continue;
        add_old_versions(log, call_string(fields, "package"), versions);
        fclose(log);
    }
    return json_pack("{s:o,s:o}", "fields", fields, "versions", versions);
}

static time_t start_of(const survey *found) {
    const int64_t billion = 1000000000;
    char *stat = NULL;
    struct timespec now;
    struct timespec up;
    if (!hp_succeeded(hp_read_text(found->arena, found->process->directory, "stat", &stat, NULL)))
        return LONG_MAX;
    clock_gettime(CLOCK_REALTIME, &now);
    clock_gettime(CLOCK_BOOTTIME, &up);
    int64_t boot = (now.tv_sec - up.tv_sec) * billion + now.tv_nsec - up.tv_nsec;
    return (boot +
            (int64_t)hp_stat_field(stat, STAT_START_TIME) * (billion / sysconf(_SC_CLK_TCK))) /
           billion;
}

/* To remove a file's name changes its ctime. 0 if the file cannot be reached. */
static time_t removal_of(const survey *found, const replaced_module *module) {
    bool is_certain = false;
    struct stat file;
    int fd = hp_open_mapped_file(found->process, module->mapping, &is_certain);
    if (fd < 0)
        return 0;
    time_t when = fstat(fd, &file) == 0 && !file.st_nlink ? file.st_ctime : 0;
    close(fd);
    return when;
}

void dpkg_describe(json_t *cache, const survey *found, const replaced_module *module,
                   json_t *fields) {
    struct stat file;
    if (fstat(module->new_file, &file) != 0)
        return;
    const char *key = hp_format(found->arena, "%" PRIx64 ":%" PRIx64, (uint64_t)file.st_dev,
                                (uint64_t)file.st_ino);
    if (!json_object_get(cache, key))
        json_object_set_new(cache, key, read_history(found, module));
    const json_t *versions = json_object_get(json_object_get(cache, key), "versions");
    json_object_update(fields, json_object_get(json_object_get(cache, key), "fields"));
    /* It runs what the first upgrade since its start has replaced, unless it loaded the file later.
     */
    time_t start = start_of(found);
    time_t removal = removal_of(found, module);
    for (size_t i = 0; i < json_array_size(versions); i++) {
        const json_t *one = json_array_get(versions, i);
        json_int_t when = json_integer_value(json_array_get(one, 0));
        if (when >= start && (when <= removal || !json_object_get(fields, "version")))
            json_object_set(fields, "version", json_array_get(one, 1));
    }
}
