#include "client/ctl/selector.h"

#include "client/ctl/files.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"

enum {
    SHORT_ID_DIGITS = 12,
    ID_DIGITS = 64
};

/* Returns 0 if there is none. Otherwise it moves on past the ID and the blanks after it. */
static int read_pid(const char **text) {
    char *end = NULL;
    long pid = strtol(*text, &end, 10);
    if (pid <= 0 || pid > INT_MAX)
        return 0;
    *text = end + strspn(end, BLANKS);
    return (int)pid;
}

static int compare_pids(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

/* A comma may end the list, as `tr '\n' ,` leaves one. */
static int take_list(command *parsed, const char *text) {
    static int pids[PROTO_MAX_PIDS];
    size_t count = 0;
    for (const char *at = text; *(at += strspn(at, BLANKS)); at += *at == ',') {
        if (count == PROTO_MAX_PIDS)
            return command_reject(parsed, EXIT_USAGE, "give %d process IDs at most",
                                  PROTO_MAX_PIDS);
        pids[count] = read_pid(&at);
        if (!pids[count++] || (*at && *at != ','))
            return command_reject(parsed, EXIT_USAGE, "\"%s\" is not a list of process IDs", text);
    }
    qsort(pids, count, sizeof *pids, compare_pids);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        if (!i || pids[i] != pids[i - 1])
            json_array_append_new(list, json_integer(pids[i]));
    json_object_set_new(parsed->parameters, "pids", list);
    return EXIT_DONE;
}

int selector_take_pids(command *parsed, const char *text) {
    if (strchr(text, ','))
        return take_list(parsed, text);
    const char *rest = text;
    int pid = read_pid(&rest);
    if (!pid || *rest)
        return command_reject(parsed, EXIT_USAGE, "\"%s\" is not one process ID" SELECTOR_HINT,
                              text);
    parsed->pid = pid;
    json_object_set_new(parsed->parameters, "pid", json_integer(pid));
    return EXIT_DONE;
}

static int take_tree(command *parsed, const char *text) {
    const char *rest = text;
    int pid = read_pid(&rest);
    if (!pid || *rest)
        return command_reject(parsed, EXIT_USAGE, "--tree takes one process ID, not \"%s\"", text);
    json_object_set_new(parsed->parameters, "tree", json_integer(pid));
    return EXIT_DONE;
}

/* Blanks around a name come from a copy and paste. Returns NULL if the option was not given. */
static const char *trimmed(const command *parsed, const char *key) {
    json_t *value = json_object_get(parsed->parameters, key);
    const char *text = json_string_value(value);
    if (!text)
        return NULL;
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length && strchr(BLANKS, text[length - 1]))
        length--;
    json_string_setn(value, text, length);
    return json_string_value(value);
}

/* Kubernetes shows an ID after its runtime's name, as in containerd://ID. */
static int take_container(command *parsed, const char *text) {
    const char *scheme_end = strstr(text, "://");
    const char *given = scheme_end ? scheme_end + 3 : text;
    size_t digits = strspn(given, "0123456789abcdefABCDEF");
    char id[ID_DIGITS];
    if (given[digits] || digits < SHORT_ID_DIGITS || digits > ID_DIGITS)
        return command_reject(
            parsed, EXIT_USAGE,
            "--container takes 12 to 64 hex digits of a container's ID, not "
            "\"%s\"\nFor a container that has only a name, use --cgroup or --tree.",
            text);
    for (size_t i = 0; i < digits; i++)
        id[i] = (char)tolower((unsigned char)given[i]);
    json_object_set_new(parsed->parameters, "container", json_stringn(id, digits));
    return EXIT_DONE;
}

int selector_take(command *parsed) {
    const char *program = json_string_value(json_object_get(parsed->local, "exe"));
    const char *tree = json_string_value(json_object_get(parsed->local, "tree"));
    const char *unit = trimmed(parsed, "unit");
    const char *cgroup = trimmed(parsed, "cgroup");
    const char *container = trimmed(parsed, "container");
    if (unit && (!*unit || strpbrk(unit, BLANKS)))
        return command_reject(parsed, EXIT_USAGE, "\"%s\" is not the name of one unit", unit);
    if (cgroup && !*cgroup)
        return command_reject(parsed, EXIT_USAGE, "the cgroup's path is empty");
    /* The whole line of /proc/PID/cgroup. */
    if (cgroup && strncmp(cgroup, "0::/", 4) == 0)
        json_object_set_new(parsed->parameters, "cgroup", json_string(cgroup + 3));
    if (container)
        return take_container(parsed, container);
    if (tree)
        return take_tree(parsed, tree);
    return program ? files_take_program(parsed, program) : EXIT_DONE;
}

bool selector_narrows(const command *request) {
    static const char *const keys[] = {"pids", "unit", "exe", "tree", "cgroup", "container"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        if (json_object_get(request->parameters, keys[i]))
            return true;
    return false;
}
