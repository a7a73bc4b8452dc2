#include "daemon/fleet/groups.h"

#include "daemon/call.h"
#include "daemon/fleet/cgroups.h"
#include "process/host.h"

#include <stdlib.h>
#include <string.h>
#include <systemd/sd-login.h>

/* A cgroup's path begins with the slices that enclose it, outermost first. The root slice, which
 * encloses everything, is not spelled out. */
static bool is_in_slice(pid_t pid, const char *wanted) {
    char *path = NULL;
    if (sd_pid_get_cgroup(pid, &path) < 0)
        return false;
    bool is_inside = strcmp(wanted, "-.slice") == 0;
    char *rest = path + (*path == '/');
    for (const char *name = NULL; !is_inside && (name = strsep(&rest, "/"));) {
        const char *type = strrchr(name, '.');
        if (!type || strcmp(type, ".slice") != 0)
            break;
        /* systemd puts "_" before a name that could clash with one of the kernel's files. */
        is_inside = strcmp(name + (*name == '_'), wanted) == 0;
    }
    free(path);
    return is_inside;
}

/* As for systemctl, a name without a type means a service. */
static bool is_in_unit(pid_t pid, const char *wanted) {
    int (*const getters[])(pid_t, char **) = {sd_pid_get_unit, sd_pid_get_user_unit};
    size_t length = strlen(wanted);
    for (size_t i = 0; i < HP_COUNT(getters); i++) {
        char *unit = NULL;
        bool matches = getters[i](pid, &unit) >= 0 && strncmp(unit, wanted, length) == 0 &&
                       (!unit[length] || strcmp(unit + length, ".service") == 0);
        free(unit);
        if (matches)
            return true;
    }
    return is_in_slice(pid, wanted);
}

static bool is_in_tree(pid_t pid, json_int_t root) {
    while (pid > 0 && pid != root)
        pid = hp_origin_of(pid).parent;
    return pid > 0;
}

static const struct {
    const char *key;
    bool (*contains)(pid_t pid, const char *wanted);
} named_groups[] = {
    {"unit", is_in_unit}, {"cgroup", cgroups_contain}, {"container", cgroups_in_container}};

int groups_count(const json_t *parameters) {
    int count = json_is_integer(json_object_get(parameters, "tree"));
    for (size_t i = 0; i < HP_COUNT(named_groups); i++)
        count += call_string(parameters, named_groups[i].key) != NULL;
    return count;
}

const char *groups_out_of_range(const json_t *parameters) {
    const json_t *tree = json_object_get(parameters, "tree");
    const char *cgroup = call_string(parameters, "cgroup");
    const char *container = call_string(parameters, "container");
    if (json_is_integer(tree) && !call_is_pid(tree))
        return "tree";
    if (cgroup && !*cgroup)
        return "cgroup";
    return container && !cgroups_is_container_id(container) ? "container" : NULL;
}

bool groups_contain(const json_t *parameters, pid_t pid) {
    for (size_t i = 0; i < HP_COUNT(named_groups); i++)
        if (call_string(parameters, named_groups[i].key))
            return named_groups[i].contains(pid, call_string(parameters, named_groups[i].key));
    return !call_number(parameters, "tree") || is_in_tree(pid, call_number(parameters, "tree"));
}

const char *groups_describe(hp_arena *arena, const json_t *parameters) {
    for (size_t i = 0; i < HP_COUNT(named_groups); i++)
        if (call_string(parameters, named_groups[i].key))
            return hp_format(arena, "the %s %s", named_groups[i].key,
                             call_string(parameters, named_groups[i].key));
    return call_number(parameters, "tree")
               ? hp_format(arena, "the tree of %lld", call_number(parameters, "tree"))
               : NULL;
}
